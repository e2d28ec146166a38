// How convoy's own kernel (conv_kernel.h) computes a convolution in fp32. cuDNN's algorithms that
// repeat and keep all of fp32 are several times slower on channels-last tensors.
#pragma once

#include <optional>
#include <vector>

#include "conv_kernel.h"

namespace convoy::cuda {

/// One launch.
struct ConvProduct {
  ConvPass pass;
  int tile_columns;
  bool is_aligned;
  int64_t blocks;
  Unfolding unfolding;
  ProductOperands operands;
};

struct ConvProducts {
  /// Only a strided data gradient has more than one.
  std::vector<ConvProduct> products;
  /// Where the depth is cut into parts, this adds their results, which lie in the workspace.
  std::optional<ReduceCommand> sum_of_parts;
};

/// For a shape that has_own_gpu_kernel(). The order of all sums follows from the command's shape
/// and the workspace that this shape gets.
ConvProducts products_of(const ConvCommand& command);

}  // namespace convoy::cuda
