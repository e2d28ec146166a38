# Headers only: each engine compiles the functors for its own processor.
add_library(convoy_kernels INTERFACE)
target_link_libraries(convoy_kernels INTERFACE convoy_settings Random123)
