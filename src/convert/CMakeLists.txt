convoy_module(convert
  SOURCES alpha.cpp arrangement.cpp captions.cpp carrying.cpp catalogue.cpp cifar_source.cpp
          class_arrays.cpp class_names.cpp codec.cpp convert.cpp csv.cpp duplicates.cpp exif.cpp
          file_index.cpp file_set.cpp folder_layout.cpp grid.cpp hdf5_source.cpp idx_source.cpp
          image.cpp image_files.cpp image_paths.cpp image_source.cpp jpeg.cpp jpeg_scan.cpp
          label_arrays.cpp label_table.cpp label_text.cpp mask_files.cpp name_labels.cpp npy.cpp
          npy_array.cpp numpy_source.cpp options.cpp partition.cpp pictures.cpp png.cpp
          preprocess.cpp resize.cpp row_reader.cpp side_text.cpp source.cpp stream.cpp survey.cpp
          table_layout.cpp table_source.cpp text.cpp transfer.cpp utf8.cpp value_ranges.cpp
          values.cpp
  USES data base
  PRIVATE JPEG::JPEG PNG::PNG ZLIB::ZLIB Iconv::Iconv zimg Threads::Threads)

# These libraries bring dozens of others along, which no training rank should have to load.
# convoy_format_plugin(name libraries... [SOURCES files besides <name>.cpp...])
function(convoy_format_plugin name)
  cmake_parse_arguments(ARG "" "" "SOURCES" ${ARGN})
  foreach(library IN LISTS ARG_UNPARSED_ARGUMENTS)
    if(NOT TARGET ${library})
      return()
    endif()
  endforeach()
  convoy_plugin(${name} SOURCES ${name}.cpp ${ARG_SOURCES} USES convert
                PRIVATE ${ARG_UNPARSED_ARGUMENTS})
  add_dependencies(convoy_format_plugins convoy_${name})
endfunction()

add_custom_target(convoy_format_plugins)
convoy_format_plugin(archive libarchive)
convoy_format_plugin(bmp stb)
convoy_format_plugin(gif giflib)
convoy_format_plugin(nifti libnifti)
convoy_format_plugin(tiff libtiff pugixml SOURCES ome.cpp tiff_page.cpp tiff_stack.cpp)
convoy_format_plugin(webp libwebp libwebpdemux)
