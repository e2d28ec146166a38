convoy_module(comm_mpi SOURCES connect.cpp heartbeats.cpp ranks.cpp way_out.cpp
  USES device PRIVATE MPI::MPI_CXX Threads::Threads)
