convoy_tests(plan USES plan model)
