convoy_module(convert FOLDERS features labels pairs sources text USES data io_image
  PRIVATE Threads::Threads)
