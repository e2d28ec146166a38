convoy_tests(plan USES plan ops)
