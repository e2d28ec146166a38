convoy_module(engine_cpu
  SOURCES conv.cpp conv_pieces.cpp direct_gradient.cpp engine.cpp gemm.cpp map.cpp onednn.cpp
          overhead.cpp scheduler.cpp widening.cpp
  USES device
  PRIVATE oneDNN OpenMP::OpenMP_CXX Threads::Threads)

# The kernels are built once per instruction set and chosen at run time, because login nodes and
# compute nodes differ.
function(convoy_cpu_kernels name lanes)
  add_library(convoy_kernels_${name} OBJECT kernel_table.cpp)
  target_link_libraries(convoy_kernels_${name} PRIVATE convoy_settings convoy_kernels)
  target_compile_definitions(convoy_kernels_${name} PRIVATE
    CONVOY_KERNEL_TABLE=${name}_kernels CONVOY_LANES=${lanes})
  target_compile_options(convoy_kernels_${name} PRIVATE -O3 -fno-math-errno ${ARGN})
  target_sources(convoy_engine_cpu PRIVATE $<TARGET_OBJECTS:convoy_kernels_${name}>)
endfunction()

convoy_cpu_kernels(baseline 4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  convoy_cpu_kernels(avx2 8 -mavx2)
  convoy_cpu_kernels(avx512 16 -mavx512f -mavx512dq -mavx512vl -mavx512bw)
endif()
