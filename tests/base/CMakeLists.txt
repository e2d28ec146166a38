convoy_tests(base USES base)
