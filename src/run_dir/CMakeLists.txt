convoy_module(run_dir USES base PRIVATE Boost::headers Threads::Threads)
