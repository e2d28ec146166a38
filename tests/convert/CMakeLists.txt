convoy_tests(convert USES convert)
