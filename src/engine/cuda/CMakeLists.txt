# Apart from the rest, so that a test can plan with the real cuDNN and no device.
convoy_module(cudnn_plan SOURCES conv_plan.cpp conv_search.cpp descriptor.cpp status.cpp
  USES device)
target_link_libraries(convoy_cudnn_plan PUBLIC cuDNN CUDA::cublas CUDA::cudart)
target_include_directories(convoy_cudnn_plan INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})

# These levels are for host code, which here only a simulated device runs. nvcc's own -O would
# reach the host compiler last, and so override the level of a single file.
set(CMAKE_CUDA_FLAGS_RELEASE -Xcompiler=-O1)
set_source_files_properties(conv_kernels.cu PROPERTIES COMPILE_OPTIONS -Xcompiler=-O3)

function(convoy_cuda_kernels name)
  add_library(${name} OBJECT attention_kernels.cu conv_kernels.cu kernel_table.cu)
  target_link_libraries(${name} PRIVATE convoy_kernels convoy_optimizers)
  # A kernel that calls a host-only function would otherwise compile to nothing, with just a warning.
  target_compile_options(${name} PRIVATE
    --fmad=false "SHELL:-Werror cross-execution-space-call" --threads=2
    -Xcompiler=-ffp-contract=off,-fno-math-errno
    "$<$<BOOL:${CONVOY_WERROR}>:SHELL:-Werror all-warnings>")
endfunction()

convoy_cuda_kernels(convoy_cuda_kernels)
if(NOT CONVOY_TESTS)
  target_compile_definitions(convoy_cuda_kernels PRIVATE CONVOY_WITHOUT_HOST_BODIES)
endif()

# Only CI asks for this, to see that the kernels compile for the generations of cards that the
# default build has no machine code for.
convoy_cuda_kernels(convoy_cuda_all_cards)
set_target_properties(convoy_cuda_all_cards PROPERTIES EXCLUDE_FROM_ALL ON
  CUDA_ARCHITECTURES "100-real;120-real")
target_compile_definitions(convoy_cuda_all_cards PRIVATE CONVOY_WITHOUT_HOST_BODIES)

convoy_plugin(cuda
  SOURCES conv_launcher.cpp engine.cpp fp32_conv.cpp functor_library.cpp gemm_launcher.cpp
    kernel_launcher.cpp plugin.cpp recording.cpp streams.cpp
  USES cudnn_plan
  PRIVATE convoy_cuda_kernels CUDA::cublas ${CMAKE_DL_LIBS})
list(JOIN CMAKE_CUDA_ARCHITECTURES ", " architectures)
target_compile_definitions(convoy_cuda PRIVATE CONVOY_CUDA_ARCHITECTURES="${architectures}")
if(CONVOY_TESTS)
  # Attention's kernels on emulated warps, for the simulated device and for a test of their own.
  convoy_module(attention_host SOURCES attention_host.cpp thread_block_host.cpp USES device kernels)
  target_include_directories(convoy_attention_host INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(convoy_cuda PRIVATE convoy_attention_host)
else()
  target_compile_definitions(convoy_cuda PRIVATE CONVOY_WITHOUT_HOST_BODIES)
endif()
