convoy_module(run SOURCES folder.cpp lock.cpp USES base PRIVATE Threads::Threads)
