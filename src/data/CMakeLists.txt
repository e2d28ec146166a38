convoy_module(data FOLDERS cases foreign text USES io io_hdf5 io_image PRIVATE Threads::Threads)
