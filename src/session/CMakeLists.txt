include(Embed)
convoy_embed_toml(templates.inc ${PROJECT_SOURCE_DIR}/jobs)

convoy_module(session USES cluster convert model onnx report fit selftest engine_cpu comm_mpi)
target_include_directories(convoy_session PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(convoy_session PUBLIC CONVOY_VERSION="${PROJECT_VERSION}")

# What doctor says the program was built against.
find_file(oneDNN_VERSION_HEADER oneapi/dnnl/dnnl_version.h HINTS ${oneDNN_INCLUDE_DIR} REQUIRED)
file(STRINGS ${oneDNN_VERSION_HEADER} onednn REGEX "^#define DNNL_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" onednn "${onednn}")
list(JOIN onednn . onednn)
target_compile_definitions(convoy_session PRIVATE CONVOY_ONEDNN_VERSION="${onednn}"
  CONVOY_HDF5_VERSION="${HDF5_VERSION}" CONVOY_MPI_STANDARD="${MPI_CXX_VERSION}")
