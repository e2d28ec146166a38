# A project of its own: convoy with one more layer. See docs/jobs.md.
cmake_minimum_required(VERSION 3.22)
project(snake LANGUAGES CXX)

find_package(convoy 0.1 REQUIRED)

add_executable(snake-convoy main.cpp)
convoy_add_layer(snake-convoy snake.h Snake)
install(TARGETS snake-convoy)
