convoy_tests(kernels USES kernels)
