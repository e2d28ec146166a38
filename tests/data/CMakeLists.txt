convoy_tests(data USES data)
# To write files as other programs do.
target_link_libraries(test_data PRIVATE HDF5::HDF5 ZLIB::ZLIB)
