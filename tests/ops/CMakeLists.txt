convoy_tests(ops USES model weights engine_cpu)
if(CONVOY_WITH_CUDA)
  add_test(NAME ops_on_simulated_gpu COMMAND test_ops)
  set_tests_properties(ops_on_simulated_gpu PROPERTIES
    ENVIRONMENT "CONVOY_TEST_GPU=1;LD_PRELOAD=$<TARGET_FILE:convoy_simulator>")
endif()
