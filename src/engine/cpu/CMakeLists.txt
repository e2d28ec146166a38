convoy_module(engine_cpu
  SOURCES attention.cpp conv.cpp conv_pieces.cpp engine.cpp few_channels.cpp few_queries.cpp
          gemm.cpp map.cpp onednn.cpp onednn_faults.cpp overhead.cpp own_gemm.cpp peak.cpp
          scheduler.cpp widening.cpp winograd.cpp winograd_tiles.cpp
  USES device
  PRIVATE oneDNN OpenMP::OpenMP_CXX Threads::Threads)

# The kernels are built once per instruction set and chosen at run time, because login nodes and
# compute nodes differ.
function(convoy_cpu_objects target source lanes)
  add_library(${target} OBJECT ${source})
  target_link_libraries(${target} PRIVATE convoy_settings convoy_kernels convoy_optimizers)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE CONVOY_LANES=${lanes})
  target_compile_options(${target} PRIVATE ${CONVOY_HOT_LOOP_LEVEL} -fno-math-errno ${ARGN})
  if(lanes GREATER 4)
    set_target_properties(${target} PROPERTIES CONVOY_WIDE_VECTORS ON)
  endif()
  target_sources(convoy_engine_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

function(convoy_cpu_kernels name lanes)
  convoy_cpu_objects(convoy_kernels_${name} kernel_table.cpp ${lanes} ${ARGN}
                     -DCONVOY_KERNEL_TABLE=${name}_kernels)
  if(NOT name STREQUAL baseline)
    convoy_cpu_objects(convoy_products_${name} simd/table.cpp ${lanes} ${ARGN} -mfma
                       -DCONVOY_PRODUCT_TABLE=${name}_products)
  endif()
endfunction()

convoy_cpu_kernels(baseline 4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  convoy_cpu_kernels(avx2 8 -mavx2)
  convoy_cpu_kernels(avx512 16 -mavx512f -mavx512dq -mavx512vl -mavx512bw)
endif()
