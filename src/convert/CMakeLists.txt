convoy_module(convert FOLDERS labels sources USES data io_image PRIVATE Threads::Threads)
