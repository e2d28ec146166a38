convoy_tests(eval USES eval)
target_include_directories(test_eval PRIVATE ${PROJECT_SOURCE_DIR}/src/eval)
