convoy_tests(convert SOURCES convert_test.cpp USES convert)
