convoy_tests(session USES session)
