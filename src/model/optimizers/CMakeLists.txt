# Each header here is an optimizer of that name.
convoy_names_of(*.h optimizers)
foreach(name ${optimizers})
  string(APPEND optimizer_includes "#include \"${name}.h\"\n")
  string(APPEND optimizer_rows " ROW(${name})")
  string(APPEND optimizer_kernels " + ${name}::Kernels()")
endforeach()
file(CONFIGURE OUTPUT optimizer_list.h CONTENT "#pragma once
${optimizer_includes}#define CONVOY_FOR_EACH_OPTIMIZER(ROW)${optimizer_rows}
namespace convoy::kernels { using OptimizerKernels = decltype(KernelList<>()${optimizer_kernels}); }\n")

# The optimizers' headers hold their kernels, so the engines compile them too.
add_library(convoy_optimizers INTERFACE)
target_include_directories(convoy_optimizers INTERFACE . ${CMAKE_CURRENT_BINARY_DIR})
