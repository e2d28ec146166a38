find_package(Catch2 REQUIRED)

add_library(convoy_test_support STATIC support/guarded_run.cpp support/main.cpp support/scratch.cpp)
target_include_directories(convoy_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(convoy_test_support PUBLIC convoy_graph Catch2::Catch2)
target_compile_definitions(convoy_test_support PUBLIC
  CONVOY_CATCH_MAJOR=${Catch2_VERSION_MAJOR} CONVOY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Optimising test code would double the build time and gain nothing.
target_compile_options(convoy_test_support PUBLIC -O0)
if(CONVOY_SANITIZE)
  # Catch2's own code is long to compile, and is not under test.
  set_source_files_properties(support/main.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()

# What tools/sanitize builds. The self-test's float64 loops would take it minutes.
add_custom_target(convoy_quick_tests)

# convoy_tests(name [SOURCES files...] USES modules...) makes and registers the program test_<name>.
# Unless SOURCES are given, it has every *_test.cpp in the current folder.
function(convoy_tests name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  if(NOT ARG_SOURCES)
    file(GLOB ARG_SOURCES CONFIGURE_DEPENDS *_test.cpp)
  endif()
  list(TRANSFORM ARG_USES PREPEND convoy_)
  add_executable(test_${name} ${ARG_SOURCES})
  target_link_libraries(test_${name} PRIVATE convoy_test_support ${ARG_USES})
  set_target_properties(test_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND test_${name})
  if(NOT name STREQUAL selftest)
    add_dependencies(convoy_quick_tests test_${name})
  endif()
endfunction()

foreach(module base kernels graph ops selftest plan job model import io pt2 data convert eval engine os weights train fit
               run_dir cluster onnx session fuzz)
  add_subdirectory(${module})
endforeach()
add_subdirectory(faults)
if(CONVOY_WITH_CUDA)
  add_subdirectory(simulator)
endif()
