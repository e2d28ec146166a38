convoy_module(os USES device PRIVATE Threads::Threads)
