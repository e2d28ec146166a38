convoy_tests(model SOURCES model_test.cpp USES model)
