convoy_tests(import USES model engine_cpu)
target_include_directories(test_import PRIVATE ${PROJECT_SOURCE_DIR}/src/model)
