# Builds the two GPU plug-ins alone, for tools/gpu-check --rebuild, on a machine with no library but
# NVIDIA's. Their sources and options come from their own CMake files.
cmake_minimum_required(VERSION 3.22)
project(convoy_gpu_plugins LANGUAGES CXX)

set(HEADERS "" CACHE PATH "The bundle's header-only libraries")
option(SIMULATE "Favour compile time over speed" OFF)

get_filename_component(convoy ../.. ABSOLUTE)
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_FLAGS_RELEASE -O2)
if(SIMULATE)
  set(CMAKE_CXX_FLAGS_RELEASE -O0)
  set(CONVOY_TESTS ON)  # The simulated device needs the kernels' host bodies.
endif()
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# These stand in for cmake/Dependencies.cmake: the same target names, but headers alone.
function(header_only target)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${HEADERS})
  target_compile_definitions(${target} INTERFACE ${ARGN})
endfunction()
header_only(nlohmann_json::nlohmann_json)
header_only(xxHash XXH_INLINE_ALL)
header_only(fmt::fmt FMT_HEADER_ONLY=1)
header_only(spdlog::spdlog SPDLOG_FMT_EXTERNAL=1)
find_package(Threads REQUIRED)

set(CONVOY_CUDA ON CACHE STRING "" FORCE)
include(${convoy}/cmake/Modules.cmake)
include(${convoy}/cmake/Cuda.cmake)
if(SIMULATE AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  string(APPEND CMAKE_CUDA_FLAGS " --Ofast-compile=max")  # The device code never runs.
endif()
foreach(module base kernels model/optimizers device engine/cuda comm/nccl)
  add_subdirectory(${convoy}/src/${module} ${module})
endforeach()
