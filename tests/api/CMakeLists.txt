convoy_tests(numbers SOURCES number_test.cpp)

# tests/e2e/test_extending.py builds these against an installed convoy. Here they only give
# clang-tidy their flags.
set(example ${PROJECT_SOURCE_DIR}/examples/snake)
add_library(convoy_example OBJECT EXCLUDE_FROM_ALL ${example}/main.cpp
  ${PROJECT_SOURCE_DIR}/src/api/functor/compiled_functor.cpp
  ${PROJECT_SOURCE_DIR}/src/api/functor/cpu_kernels.cpp)
target_link_libraries(convoy_example PRIVATE convoy_settings)
target_compile_definitions(convoy_example PRIVATE
  CONVOY_FUNCTOR=Snake CONVOY_LANES=4 "CONVOY_FUNCTOR_HEADER=\"${example}/snake.h\"")
