convoy_module(data FOLDERS foreign USES io io_hdf5 PRIVATE Threads::Threads)
