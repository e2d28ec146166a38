convoy_module(comm_mpi SOURCES connect.cpp heartbeats.cpp ranks.cpp exit_timeout.cpp
  USES device PRIVATE MPI::MPI_CXX Threads::Threads)
