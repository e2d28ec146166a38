convoy_tests(cluster USES cluster)
