# lib/libconvoy.so: the whole program but main(), for outside projects. They need no other library's
# development files. bin/convoy does not use it, and so stays one file that can be copied.
add_library(convoy_library SHARED custom_layers.cpp run.cpp)
add_library(convoy::convoy ALIAS convoy_library)
target_link_libraries(convoy_library PRIVATE convoy_cli)
target_include_directories(convoy_library INTERFACE
  $<BUILD_INTERFACE:${CONVOY_INCLUDE_DIR}> $<INSTALL_INTERFACE:include>)
target_compile_features(convoy_library INTERFACE cxx_std_20)
# Symbolic: a function in the user's program must not replace one of the same name in here.
target_link_options(convoy_library PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic-functions)
# The API holds at the level of source, so each release is another library to the loader.
set_target_properties(convoy_library PROPERTIES
  OUTPUT_NAME convoy EXPORT_NAME convoy SOVERSION ${PROJECT_VERSION}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(convoy convoy_library)
