convoy_tests(os USES os)
