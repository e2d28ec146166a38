convoy_module(convert FOLDERS features labels pairs sources USES data io_image PRIVATE Threads::Threads)
