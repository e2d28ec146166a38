convoy_tests(selftest USES selftest engine_cpu)
add_test(NAME selftest_on_onednn COMMAND test_selftest [products])
set_tests_properties(selftest_on_onednn PROPERTIES ENVIRONMENT CONVOY_CPU_PRODUCTS=onednn)
