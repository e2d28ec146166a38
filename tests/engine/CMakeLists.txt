convoy_tests(engine SOURCES batched_gemm_test.cpp cpu_test.cpp USES ops engine_cpu)
add_test(NAME engine_on_onednn COMMAND test_engine)
set_tests_properties(engine_on_onednn PROPERTIES ENVIRONMENT CONVOY_CPU_PRODUCTS=onednn)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # A shared inline function from these objects could end up on a processor that cannot run it.
  add_test(NAME kernels_share_no_code
    COMMAND ${CMAKE_NM} --defined-only --extern-only --demangle
            $<TARGET_OBJECTS:convoy_kernels_avx2> $<TARGET_OBJECTS:convoy_kernels_avx512>
            $<TARGET_OBJECTS:convoy_products_avx2> $<TARGET_OBJECTS:convoy_products_avx512>)
  set_tests_properties(kernels_share_no_code PROPERTIES
    PASS_REGULAR_EXPRESSION "avx512_kernels" FAIL_REGULAR_EXPRESSION " W ")
endif()
if(CONVOY_WITH_CUDA)
  convoy_tests(cudnn_plans SOURCES cudnn_plans_test.cpp USES cudnn_plan model)
  convoy_tests(gpu_attention SOURCES gpu_attention_test.cpp USES attention_host selftest)
endif()
