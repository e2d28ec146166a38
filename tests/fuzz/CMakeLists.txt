set(modules convert cluster model weights)
set(targets array_targets.cpp module_targets.cpp row_target.cpp target.cpp text_targets.cpp
  token_targets.cpp)

if(CONVOY_SANITIZE MATCHES fuzzer)
  list(TRANSFORM modules PREPEND convoy_)
  set(program convoy_fuzzer)
  add_executable(${program} libfuzzer.cpp ${targets} ${PROJECT_SOURCE_DIR}/tests/support/scratch.cpp)
  target_link_libraries(${program} PRIVATE ${modules})
  target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${program} PRIVATE CONVOY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  set_target_properties(${program} PROPERTIES ENABLE_EXPORTS ON)  # to the plug-ins
else()
  set(program test_fuzz)
  convoy_tests(fuzz SOURCES findings_test.cpp mutation_test.cpp ${targets} USES ${modules})
endif()

# The parsers are private to their modules.
target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/src
  ${PROJECT_SOURCE_DIR}/src/convert ${PROJECT_SOURCE_DIR}/src/model)
add_dependencies(${program} convoy_format_plugins)
