# Needs only the targets CUDA::cudart, CUDA::cublas, cuDNN and NCCL, and takes only their headers:
# linking them would load gigabytes of libraries into every shell that inherits LD_PRELOAD.
find_package(Threads REQUIRED)

add_library(convoy_simulator SHARED
  convolution.cpp cublas.cpp cudnn.cpp descriptors.cpp device.cpp graphs.cpp launch.cpp matrix.cpp memory.cpp
  nccl.cpp numbers.cpp report.cpp runtime.cpp settings.cpp streams.cpp transfer.cpp traps.cpp wire.cpp)
foreach(vendor CUDA::cudart CUDA::cublas cuDNN NCCL)
  target_include_directories(convoy_simulator SYSTEM PRIVATE
    $<TARGET_PROPERTY:${vendor},INTERFACE_INCLUDE_DIRECTORIES>)
endforeach()
target_link_libraries(convoy_simulator PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(convoy_simulator PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(convoy_simulator PRIVATE cxx_std_20)
target_compile_options(convoy_simulator PRIVATE
  -O2 -ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  $<$<BOOL:${CONVOY_WERROR}>:-Werror>)
set_target_properties(convoy_simulator PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
