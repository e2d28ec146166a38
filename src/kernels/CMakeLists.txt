# Headers only: each engine compiles the functors for its own processor.
add_library(convoy_kernels INTERFACE)
target_include_directories(convoy_kernels INTERFACE ${CONVOY_INCLUDE_DIR})
