convoy_module(data FOLDERS cases foreign USES io io_hdf5 io_image PRIVATE Threads::Threads)
