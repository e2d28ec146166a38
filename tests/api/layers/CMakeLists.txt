# An outside project for tests/e2e/test_extending.py: the example, and a program with more layers.
cmake_minimum_required(VERSION 3.22)
project(layers LANGUAGES CXX)

add_subdirectory(../../../examples/snake snake)

# For the CPU only, which is quicker, and shows what such a program says of a GPU.
set(CONVOY_CUDA OFF)
find_package(convoy REQUIRED)
add_executable(lab-convoy main.cpp)
convoy_add_layer(lab-convoy functors.h lab::Gate)
convoy_add_layer(lab-convoy functors.h lab::Mish)
