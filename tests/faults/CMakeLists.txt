add_library(convoy_faults MODULE faults.cpp)
target_link_libraries(convoy_faults PRIVATE convoy_settings ${CMAKE_DL_LIBS})
target_compile_options(convoy_faults PRIVATE -U_FORTIFY_SOURCE)  # which defines open() and pread()
set_target_properties(convoy_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
