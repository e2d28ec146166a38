# convoy_add_layer(program header functor)
# PUBLIC API. Compiles the functor, a struct in that header, for each of convoy's engines, and links
# the program with the result and with convoy. See docs/jobs.md.
function(convoy_add_layer program header functor)
  if(ARGN OR NOT TARGET ${program} OR NOT functor MATCHES "^[A-Za-z_][A-Za-z0-9_:]*$")
    message(FATAL_ERROR "Write convoy_add_layer(PROGRAM HEADER FUNCTOR) after add_executable(PROGRAM), "
                        "as in convoy_add_layer(mine snake.h lab::Snake).")
  endif()
  get_filename_component(header "${header}" ABSOLUTE)
  if(NOT EXISTS "${header}")
    message(FATAL_ERROR "convoy_add_layer: there is no header ${header}")
  endif()
  string(MAKE_C_IDENTIFIER "${program}_${functor}" stem)
  target_link_libraries(${program} PRIVATE convoy::convoy)

  _convoy_functor_objects(${stem} compiled_functor.cpp)
  _convoy_cpu_functor(baseline 4)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    _convoy_cpu_functor(avx2 8 -mavx2)
    _convoy_cpu_functor(avx512 16 -mavx512f -mavx512dq -mavx512vl -mavx512bw)
  endif()
  if(convoy_LAYERS_USE_CUDA)
    _convoy_cuda_functor()
  endif()

  # The program finds convoy, and the C++ library that convoy was built with, also once installed.
  set_target_properties(${program} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  set_property(TARGET ${program} APPEND PROPERTY BUILD_RPATH ${convoy_LIBRARY_FOLDERS})
  set_property(TARGET ${program} APPEND PROPERTY INSTALL_RPATH ${convoy_LIBRARY_FOLDERS})
endfunction()

# The functions below see the variables of the one above.

# Lets `target` read the functor's header as the program does.
function(_convoy_use_functor target)
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:${program},INCLUDE_DIRECTORIES>)
  target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:${program},COMPILE_DEFINITIONS>
    CONVOY_FUNCTOR=::${functor} "CONVOY_FUNCTOR_HEADER=\"${header}\"")
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF INTERPROCEDURAL_OPTIMIZATION OFF)
endfunction()

function(_convoy_functor_objects target source)
  add_library(${target} OBJECT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${source})
  _convoy_use_functor(${target})
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_options(${target} PRIVATE -fno-lto)
  target_sources(${program} PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

# Whatever the project's own flags are, each operation rounds as it is written.
function(_convoy_cpu_functor name lanes)
  _convoy_functor_objects(${stem}_${name} cpu_kernels.cpp)
  target_compile_definitions(${stem}_${name} PRIVATE CONVOY_LANES=${lanes})
  target_compile_options(${stem}_${name} PRIVATE
    -O3 -fno-fast-math -ffp-contract=off -fno-math-errno ${ARGN})
endfunction()

function(_convoy_cuda_functor)
  set(target ${stem}_cuda)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${stem}.dir)
  add_library(${target} MODULE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cuda_kernels.cu)
  _convoy_use_functor(${target})
  # A functor that calls a host-only function would otherwise compile to nothing.
  target_compile_options(${target} PRIVATE
    -O3 --fmad=false "SHELL:-Werror cross-execution-space-call"
    -Xcompiler=-ffp-contract=off,-fno-math-errno)
  set_target_properties(${target} PROPERTIES
    CUDA_STANDARD 20 CUDA_EXTENSIONS OFF CUDA_RUNTIME_LIBRARY Shared CUDA_VISIBILITY_PRESET hidden
    PREFIX "" OUTPUT_NAME cuda_kernels SUFFIX .so LIBRARY_OUTPUT_DIRECTORY "$<1:${folder}>")

  # A source of its own, since the dependency on the library is a property of the file.
  set(source ${folder}/with_cuda.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT "#define CONVOY_CUDA_LIBRARY \"@folder@/cuda_kernels.so\"
#include \"@CMAKE_CURRENT_FUNCTION_LIST_DIR@/compiled_functor.cpp\"\n")
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${folder}/cuda_kernels.so)
  # A compiler cache may not see that the library has changed.
  set_target_properties(${stem} PROPERTIES SOURCES ${source} CXX_COMPILER_LAUNCHER "")
  add_dependencies(${stem} ${target})
endfunction()
