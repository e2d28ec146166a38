convoy_module(comm_mpi USES device PRIVATE MPI::MPI_CXX Threads::Threads)
