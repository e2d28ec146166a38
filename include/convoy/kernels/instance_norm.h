// Instance norm is batch norm with statistics for each sample. It shares batch norm's reducers, and
// runs the pointwise passes through the adapter below.
#pragma once

#include "convoy/kernels/norm_rectify.h"

namespace convoy::kernels {

/// Runs a pointwise kernel whose factors are [sample, channel], over the grid (row, channel).
template <class Pass>
struct BySample {
  using Stored = std::remove_pointer_t<decltype(Pass::result)>;
  static constexpr const char* name = std::is_same_v<Pass, NormRectify<Stored>>
                                          ? CONVOY_NAME_FOR(Stored, "instance_norm")
                                          : CONVOY_NAME_FOR(Stored, "instance_norm_gradient");
  Pass pass;
  uint32_t positions;  ///< Rows count in 32 bits, since there is a division for each.

  /// Where a row's elements and its factors start.
  struct Row {
    int64_t element;
    int64_t factor;
  };

  CONVOY_KERNEL bool is_aligned() const { return pass.is_aligned(); }

  CONVOY_KERNEL Row locate(int64_t row) const {
    return {row * pass.channels, static_cast<uint32_t>(row) / positions * pass.channels};
  }

  template <class V>
  CONVOY_KERNEL void run(const Row& row, int64_t c) const {
    store(pass.result + row.element + c, pass.template value<V>(row.element + c, row.factor + c));
  }
};

template <class T>
using InstanceNormalize = BySample<NormRectify<T>>;
template <class T>
using InstanceNormGradient = BySample<RectifiedNormGradient<T>>;

using InstanceNormKernels = ForEachStorage<InstanceNormalize, InstanceNormGradient>;

}  // namespace convoy::kernels
