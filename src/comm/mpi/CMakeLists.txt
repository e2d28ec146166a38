convoy_module(comm_mpi SOURCES communicator.cpp USES device PRIVATE MPI::MPI_CXX)
