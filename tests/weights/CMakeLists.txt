convoy_tests(weights USES weights)
