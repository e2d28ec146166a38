convoy_module(run SOURCES events.cpp folder.cpp lock.cpp USES base
  PRIVATE Boost::headers Threads::Threads)
