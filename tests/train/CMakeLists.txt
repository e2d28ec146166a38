convoy_tests(train USES train model engine_cpu comm_mpi)
