convoy_module(convert FOLDERS labels pairs sources USES data io_image PRIVATE Threads::Threads)
