cmake_minimum_required(VERSION 3.22)
# The program and the Python package share one version.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS python/convoy/_version.py)
file(STRINGS python/convoy/_version.py convoy_version REGEX "^__version__")
string(REGEX MATCH "[0-9.]+" convoy_version "${convoy_version}")
project(convoy VERSION ${convoy_version} LANGUAGES C CXX)

option(CONVOY_TESTS "Build the unit tests (needs Catch2)" OFF)
option(CONVOY_WERROR "Treat compiler warnings as errors" OFF)
set(CONVOY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
# Parsing headers is most of the build, and in batches that takes about half the time.
option(CMAKE_UNITY_BUILD "Compile each target's sources in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12 CACHE STRING "Sources in a batch")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# The hot loops ask for -O3 themselves; everywhere else it only slows the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Dependencies)
include(Modules)
include(Cuda)

foreach(module base kernels device os io io/hdf5 io/image pt2 data convert graph ops plan job model
               onnx selftest engine/cpu comm/mpi run_dir exec weights eval/quality eval train cluster fit
               report session cli app api)
  add_subdirectory(src/${module})
endforeach()
add_dependencies(convoy convoy_format_plugins)

if(CONVOY_WITH_CUDA)
  add_subdirectory(src/engine/cuda)
  add_subdirectory(src/comm/nccl)
  add_dependencies(convoy convoy_cuda convoy_nccl)
endif()

include(Install)
include(Package)

if(CONVOY_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tests/api)
elseif(CONVOY_WITH_CUDA)
  # tools/gpu-check --bundle builds it by name.
  add_subdirectory(tests/simulator/library EXCLUDE_FROM_ALL)
endif()
