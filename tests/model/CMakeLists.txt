convoy_tests(model SOURCES augment_test.cpp model_test.cpp USES model)
