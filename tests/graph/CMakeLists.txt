convoy_tests(graph USES exec model engine_cpu)
