convoy_module(data
  SOURCES carried_arrays.cpp chunks.cpp class_counts.cpp dataset.cpp dataset_writer.cpp describe.cpp
          extras.cpp fingerprint.cpp fuel.cpp h5_array.cpp h5_attributes.cpp h5_group.cpp
          h5_library.cpp h5_raw.cpp h5_references.cpp h5_seal.cpp h5_slab.cpp h5_unwritten.cpp
          label_file.cpp labels.cpp layout.cpp loader.cpp locate.cpp names.cpp order.cpp packing.cpp
          preprocessing.cpp ragged.cpp relabel.cpp row_cache.cpp row_set.cpp rows_hash.cpp
          shards.cpp shuffle_window.cpp split.cpp staging.cpp statistics.cpp synthetic.cpp
          tensor_file.cpp text.cpp unicode.cpp
  USES base
  PRIVATE HDF5::HDF5 utf8proc Threads::Threads)
if(TARGET lzf)
  target_link_libraries(convoy_data PRIVATE lzf)
  set_source_files_properties(h5_library.cpp PROPERTIES COMPILE_DEFINITIONS CONVOY_HAS_LZF)
endif()
