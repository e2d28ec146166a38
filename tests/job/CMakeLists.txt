convoy_tests(job USES model)
