convoy_tests(model USES model plan)
