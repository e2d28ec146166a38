// A 16-bit convolution of a few input channels, as one of up to 32 channels and fewer taps. cuDNN
// would pad the channels to 8 or leave the tensor cores, and is several times slower either way.
#pragma once

#include <optional>

#include "convoy/graph/lowering.h"

namespace convoy::ops {

/// The taps along the innermost axes become channels, as in a partial im2col.
class FoldedConv {
 public:
  /// Returns nothing where folding would not pay. The type is that of the node's first input.
  static std::optional<FoldedConv> of(const Lowering& at, const ConvShape& shape);

  /// The folded convolution, whose output is the original's.
  const ConvShape& shape() const { return folded_; }

  /// These return a copy in the workspace, with the folded shape.
  void* fold_input(Lowering& at, const void* x) const;
  void* fold_filter(Lowering& at, const void* w) const;

  /// Turns the folded filter's fp32 gradient into the original filter's.
  void unfold_gradient(Lowering& at, const float* folded, float* dw) const;

 private:
  ConvShape folded_;
  std::vector<WindowAxis> windows_;  ///< What is copied along each axis.
  int64_t channels_ = 0;             ///< The original's input channels.
  int64_t used_channels_ = 0;        ///< The folded input's other channels are zeros.
};

}  // namespace convoy::ops
