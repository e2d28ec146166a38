convoy_module(convert
  SOURCES codec.cpp convert.cpp exif.cpp folder_layout.cpp folder_source.cpp folder_tree.cpp
          grid.cpp idx_file.cpp idx_source.cpp image.cpp jpeg.cpp png.cpp resize.cpp source.cpp
          survey.cpp
  USES data base
  PRIVATE JPEG::JPEG PNG::PNG ZLIB::ZLIB stb Threads::Threads)
