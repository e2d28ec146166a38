convoy_tests(selftest SOURCES selftest_test.cpp USES selftest engine_cpu)
