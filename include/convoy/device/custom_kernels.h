// The kernels of custom layers. A user's program brings them along, and engines find them by name.
#pragma once

#include <deque>
#include <string>

#include "convoy/device/compiled_functor.h"

namespace convoy {

struct CustomKernel {
  std::string name;  ///< No built-in kernel has it.
  const CompiledFunctor* functor;
  int index;  ///< In each of the functor's tables.
};

using CustomKernels = std::deque<CustomKernel>;

/// This process's. They are added before any command runs. A plug-in must be handed them, since it
/// has a copy of this module.
CustomKernels& custom_kernels();

/// Null if there is none.
const CustomKernel* find_custom_kernel(const CustomKernels& kernels, std::string_view name);

}  // namespace convoy
