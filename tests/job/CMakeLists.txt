convoy_tests(job USES job)
