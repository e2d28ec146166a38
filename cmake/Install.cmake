# What `cmake --install` puts under a prefix; see docs/installing.md. Nothing installed names the
# prefix, so it can be moved. The folders are fixed, since the parts find each other by them.

include(CMakePackageConfigHelpers)
include(LibraryFolders)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
set(generated ${PROJECT_BINARY_DIR}/to-install)

# The program, the library and the plug-ins.
function(convoy_install_binary target destination component)
  if(NOT TARGET ${target})
    return()
  endif()
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${CONVOY_LIBRARY_FOLDERS})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} ${ARGN} DESTINATION ${destination} COMPONENT ${component})
endfunction()

convoy_install_binary(convoy bin main)
convoy_install_binary(convoy_library lib main EXPORT convoy)
foreach(format archive bmp gif libonnx nifti tiff webp)
  convoy_install_binary(convoy_${format} lib/convoy main)
endforeach()
foreach(part cuda nccl)
  convoy_install_binary(convoy_${part} lib/convoy cuda)
endforeach()
# An RPATH, unlike a RUNPATH, also serves the libraries that these libraries need. The plug-ins keep
# a RUNPATH, so that LD_LIBRARY_PATH can still bring a later cuDNN or NCCL.
target_link_options(convoy PRIVATE LINKER:--disable-new-dtags)
target_link_options(convoy_library PRIVATE LINKER:--disable-new-dtags)

# The two public headers, and those that they and a custom layer's kernels include.
foreach(header convoy.h layer.h api/layer_definition.h device/compiled_functor.h
               engine/cpu_kernel.h engine/cuda_kernel.h kernels/functor.h
               kernels/kernel.h kernels/math.h kernels/half.h kernels/number.h kernels/pack.h
               kernels/reduce_tree.h)
  get_filename_component(folder include/convoy/${header} DIRECTORY)
  install(FILES include/convoy/${header} DESTINATION ${folder})
endforeach()

# find_package(convoy).
configure_file(cmake/convoy-config.cmake.in ${generated}/convoy-config.cmake @ONLY)
write_basic_package_version_file(${generated}/convoy-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/convoy-config.cmake ${generated}/convoy-config-version.cmake
              cmake/CudaLanguage.cmake
  DESTINATION lib/cmake/convoy)
install(DIRECTORY src/api/functor DESTINATION lib/cmake/convoy)
install(EXPORT convoy NAMESPACE convoy:: FILE convoy-targets.cmake DESTINATION lib/cmake/convoy)

# Laid out as in the sources, so that the jobs' paths, the recipes and the docs' links hold.
install(FILES README.md DESTINATION share/convoy)
install(FILES tools/common.sh tools/conda.sh DESTINATION share/convoy/tools)
install(DIRECTORY docs DESTINATION share/convoy)
install(DIRECTORY datasets examples jobs pbs DESTINATION share/convoy USE_SOURCE_PERMISSIONS
  FILES_MATCHING REGEX "(\\.(cpp|h|sh|toml)|/CMakeLists\\.txt)$"
  REGEX "/(datasets/downloads|[^/]*\\.h5\\.job|(examples/[^/]*|jobs)/(build[^/]*|runs))$" EXCLUDE)
file(CREATE_LINK ../convoy ${generated}/convoy SYMBOLIC)
install(FILES ${generated}/convoy DESTINATION share/doc)
install(FILES cmake/completion.bash DESTINATION share/bash-completion/completions RENAME convoy)

# The environment module. It must bring the mpirun that belongs to the MPI library.
set(CONVOY_MODULES "" CACHE STRING "Modules that convoy's module file loads, such as openmpi/4.1")
list(JOIN CONVOY_MODULES " " needed_modules)
get_filename_component(mpi_folder "${MPIEXEC_EXECUTABLE}" DIRECTORY)
if(CONVOY_MODULES OR mpi_folder MATCHES "^(/usr)?/bin$")
  set(mpi_folder "")
endif()
configure_file(cmake/modulefile.in ${generated}/modulefile @ONLY)
install(FILES ${generated}/modulefile DESTINATION share/modulefiles/convoy RENAME ${PROJECT_VERSION})
