convoy_tests(ops USES selftest plan engine_cpu)

# For tools/make-fixtures.
add_executable(print_op_cases print_op_cases.cpp)
target_link_libraries(print_op_cases PRIVATE convoy_selftest)
set_target_properties(print_op_cases PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

if(CONVOY_WITH_CUDA)
  add_test(NAME ops_on_simulated_gpu COMMAND test_ops)
  set_tests_properties(ops_on_simulated_gpu PROPERTIES
    ENVIRONMENT "CONVOY_TEST_GPU=1;LD_PRELOAD=$<TARGET_FILE:convoy_simulator>")
endif()
