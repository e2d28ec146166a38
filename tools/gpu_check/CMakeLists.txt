# The part of convoy that tools/gpu-check needs, for a machine with no library but NVIDIA's.
cmake_minimum_required(VERSION 3.22)
project(gpu_check LANGUAGES CXX)

set(BUNDLE "" CACHE PATH "Where tools/gpu-check --bundle left the header-only libraries")
option(SIMULATE "Also build the simulated GPU, and favour compile time over speed" OFF)

get_filename_component(convoy ../.. ABSOLUTE)
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_FLAGS_RELEASE -O2)
if(SIMULATE)
  set(CMAKE_CXX_FLAGS_RELEASE -O0)
  set(CMAKE_CUDA_FLAGS_RELEASE -O1)
endif()
# Parsing headers is most of the work, and this does it once a module.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

set(CONVOY_CUDA ON CACHE STRING "" FORCE)
find_package(Threads REQUIRED)
include(HeaderOnly.cmake)
include(${convoy}/cmake/Modules.cmake)
include(${convoy}/cmake/Cuda.cmake)

foreach(module base kernels device graph ops selftest plan job model engine/cuda comm/nccl)
  add_subdirectory(${convoy}/src/${module} ${module})
endforeach()

# What a step needs of the runtime. The rest of it needs HDF5.
set(runtime bound_program.cpp executor.cpp feeder.cpp metrics.cpp rank.cpp routine.cpp
            update_writer.cpp updater.cpp value_probe.cpp variables.cpp)
list(TRANSFORM runtime PREPEND ${convoy}/src/runtime/)
add_executable(gpu_check checks.cpp main.cpp workload.cpp ${runtime})
target_link_libraries(gpu_check PRIVATE convoy_model convoy_plan convoy_selftest)
add_dependencies(gpu_check convoy_cuda convoy_nccl)

if(SIMULATE)
  add_subdirectory(${convoy}/tests/simulator/library simulator)
endif()
