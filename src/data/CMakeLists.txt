convoy_module(data
  SOURCES dataset.cpp dataset_writer.cpp describe.cpp h5.cpp loader.cpp order.cpp
          shuffle_window.cpp split.cpp synthetic.cpp tensor_file.cpp
  USES base
  PRIVATE HDF5::HDF5 Threads::Threads)
