convoy_module(cli USES session PRIVATE Boost::program_options)
