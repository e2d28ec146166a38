convoy_tests(eval USES eval)
