convoy_tests(fit USES fit model engine_cpu comm_mpi)
