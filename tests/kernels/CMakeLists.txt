convoy_tests(kernels SOURCES kernels_test.cpp USES kernels)
