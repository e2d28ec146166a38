convoy_tests(base SOURCES base_test.cpp USES base)
