# Finds every library. Sites' modules are picked up through CMAKE_PREFIX_PATH, or through
# CPATH and LIBRARY_PATH, which is all that some module files set.

foreach(folder_list CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH)
  string(REPLACE ":" ";" folders "$ENV{${folder_list}}")
  foreach(folder IN LISTS folders)
    get_filename_component(prefix "${folder}" DIRECTORY)
    list(APPEND CMAKE_PREFIX_PATH "${prefix}")
  endforeach()
endforeach()

# A conda environment's compiler brings its own C library, which the system's headers do not match.
# So it gets the environment's libraries and none of the system's.
get_filename_component(compiler_prefix "${CMAKE_CXX_COMPILER}/../.." ABSOLUTE)
if(IS_DIRECTORY "${compiler_prefix}/conda-meta")
  set(in_conda ON)
  list(PREPEND CMAKE_PREFIX_PATH "${compiler_prefix}")
  list(APPEND CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)
  if(EXISTS "${compiler_prefix}/bin/mpirun")
    # A batch job activates no environment, so its script must say where this mpirun is.
    set(CONVOY_MPIRUN_FOLDER "${compiler_prefix}/bin")
  else()
    # The site's MPI needs system libraries that this linker cannot see, though the loader can.
    string(APPEND CMAKE_EXE_LINKER_FLAGS " -Wl,--allow-shlib-undefined")
  endif()
endif()

# Defines the target `name` for a library that ships no usable CMake package. If it is missing, one
# that is only needed FOR some files is left undefined.
function(convoy_find name)
  cmake_parse_arguments(ARG "" "HEADER;LIBRARY;DEBIAN;FOR" "FOLDERS" ${ARGN})
  find_path(${name}_INCLUDE_DIR ${ARG_HEADER} PATH_SUFFIXES ${ARG_FOLDERS})
  if(ARG_LIBRARY)
    find_library(${name}_LIBRARY ${ARG_LIBRARY})
  endif()
  if(NOT ${name}_INCLUDE_DIR OR (ARG_LIBRARY AND NOT ${name}_LIBRARY))
    string(CONCAT problem "${name} was not found (looked for ${ARG_HEADER}). Load its module, or add "
                          "its prefix to CMAKE_PREFIX_PATH.")
    if(NOT in_conda)
      string(APPEND problem " Debian has it as ${ARG_DEBIAN}.")
    endif()
    if(NOT ARG_FOR)
      message(FATAL_ERROR "${problem}")
    endif()
    message(WARNING "${problem} Without it, convoy cannot read ${ARG_FOR}.")
    return()
  endif()
  add_library(${name} INTERFACE IMPORTED)
  target_include_directories(${name} INTERFACE ${${name}_INCLUDE_DIR})
  if(ARG_LIBRARY)
    target_link_libraries(${name} INTERFACE ${${name}_LIBRARY})
  endif()
endfunction()

find_package(Threads REQUIRED)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(HDF5 REQUIRED COMPONENTS C)
# h5cc passes on the flags that HDF5 itself was compiled with, and this one fails at -O0.
list(FILTER HDF5_DEFINITIONS EXCLUDE REGEX "_FORTIFY_SOURCE")
list(TRANSFORM HDF5_DEFINITIONS REPLACE "^-D" "")
set_target_properties(HDF5::HDF5 PROPERTIES INTERFACE_COMPILE_DEFINITIONS "${HDF5_DEFINITIONS}")
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Boost CONFIG REQUIRED COMPONENTS program_options)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(tomlplusplus 3.1 REQUIRED)
# Its headers alone, even where a library is offered: see src/job/toml_library.h.
add_library(toml_headers INTERFACE IMPORTED)
get_target_property(toml_folders tomlplusplus::tomlplusplus INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(toml_headers INTERFACE ${toml_folders})
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Iconv REQUIRED)

# Debian's package file for oneDNN demands OpenCL's headers, which nothing here uses.
convoy_find(oneDNN HEADER oneapi/dnnl/dnnl.hpp LIBRARY dnnl DEBIAN libdnnl-dev)
convoy_find(Eigen HEADER Eigen/Eigenvalues FOLDERS eigen3 DEBIAN libeigen3-dev)
convoy_find(hwloc HEADER hwloc.h LIBRARY hwloc DEBIAN libhwloc-dev)
convoy_find(xxHash HEADER xxhash.h LIBRARY xxhash DEBIAN libxxhash-dev)
convoy_find(utf8proc HEADER utf8proc.h LIBRARY utf8proc DEBIAN libutf8proc-dev)
convoy_find(PCRE2 HEADER pcre2.h LIBRARY pcre2-8 DEBIAN libpcre2-dev)
convoy_find(lzf HEADER lzf.h FOLDERS liblzf LIBRARY lzf DEBIAN liblzf-dev
            FOR "HDF5 files compressed with LZF")
convoy_find(stb HEADER stb_image.h FOLDERS stb DEBIAN libstb-dev FOR "BMP images")
convoy_find(zimg HEADER zimg.h LIBRARY zimg DEBIAN libzimg-dev)
convoy_find(libarchive HEADER archive.h LIBRARY archive DEBIAN libarchive-dev
            FOR "tar, zip and .npz files")
convoy_find(giflib HEADER gif_lib.h LIBRARY gif DEBIAN libgif-dev FOR "GIF images")
convoy_find(libnifti HEADER nifti2_io.h FOLDERS nifti LIBRARY nifti2 DEBIAN libnifti2-dev
            FOR "NIfTI volumes")
convoy_find(libtiff HEADER tiffio.h LIBRARY tiff DEBIAN libtiff-dev FOR "TIFF images")
convoy_find(pugixml HEADER pugixml.hpp LIBRARY pugixml DEBIAN libpugixml-dev FOR "TIFF images")
convoy_find(libwebp HEADER webp/decode.h LIBRARY webp DEBIAN libwebp-dev FOR "WebP images")
convoy_find(libwebpdemux HEADER webp/demux.h LIBRARY webpdemux DEBIAN libwebp-dev FOR "WebP images")

# Protobuf's own package file lists the libraries that its later versions need, but Debian has none.
# The PATH is not searched, since it may lead to an Anaconda whose protobuf does not suit libonnx.
find_package(Protobuf CONFIG QUIET NO_SYSTEM_ENVIRONMENT_PATH)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE QUIET)
endif()
if(Protobuf_FOUND)
  find_package(ONNX CONFIG QUIET NO_SYSTEM_ENVIRONMENT_PATH)
endif()
foreach(target ONNX::onnx_proto onnx_proto)
  if(TARGET ${target} AND NOT TARGET libonnx)
    add_library(libonnx INTERFACE IMPORTED)
    target_link_libraries(libonnx INTERFACE ${target} protobuf::libprotobuf)
  endif()
endforeach()
if(NOT TARGET libonnx)
  message(WARNING "libonnx or protobuf was not found. Load their modules, or add their prefixes to "
                  "CMAKE_PREFIX_PATH. Debian has them as libonnx-dev and libprotobuf-dev. Without "
                  "them, convoy cannot export ONNX files.")
endif()
