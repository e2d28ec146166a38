#include "convoy/device/custom_kernels.h"

#include <algorithm>

namespace convoy {

CustomKernels& custom_kernels() {
  static CustomKernels kernels;
  return kernels;
}

const CustomKernel* find_custom_kernel(const CustomKernels& kernels, std::string_view name) {
  const auto found = std::ranges::find(kernels, name, &CustomKernel::name);
  return found != kernels.end() ? &*found : nullptr;
}

}  // namespace convoy
