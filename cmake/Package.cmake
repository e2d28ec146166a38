# `cpack` in the build folder makes the Debian package convoy, and convoy-cuda for a GPU build.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The convoy maintainers" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Trains neural networks as batch jobs on HPC clusters")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME convoy)
set(CPACK_DEBIAN_MAIN_DESCRIPTION
  "The program with its CPU engine, example jobs and manual, and the C++ API for custom layers.")
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
# No library leads to the launcher.
if(MPI_CXX_LIBRARIES MATCHES "mpich")
  set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS mpich)
else()
  set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS openmpi-bin)
endif()

# NVIDIA's libraries come from too many sources to depend on any one package.
set(CPACK_DEBIAN_CUDA_PACKAGE_NAME convoy-cuda)
set(CPACK_DEBIAN_CUDA_DESCRIPTION
  "The GPU engine. It needs CUDA ${CUDAToolkit_VERSION_MAJOR}, cuDNN 9 and NCCL 2, installed separately.")

include(CPack)
cpack_add_component(main)
cpack_add_component(cuda DEPENDS main)
