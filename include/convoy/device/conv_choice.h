// Which of cuDNN's algorithms a convolution gets, and what was passed over on the way.
#pragma once

#include <cstdint>
#include <string>

#include "convoy/device/command.h"

namespace convoy {

/// Whether a GPU runs this convolution on convoy's own fp32 kernel. cuDNN takes those on tensor
/// cores, those with groups, and extreme sizes and strides.
bool has_own_gpu_kernel(const ConvShape& shape, bool tf32);

/// The first choice is cuDNN's best among the algorithms that repeat and keep the precision.
struct ConvChoice {
  int64_t engine = 0;  ///< cuDNN's number for it, which means nothing in another pass.
  bool uses_tensor_cores = false;
  /// Engine 0 for an ungrouped convolution. It can be tens of times slower than the others.
  bool is_last_resort = false;

  /// The workspace of a first choice that the grant does not hold, or 0.
  int64_t wanted_bytes = 0;
  bool wanted_tensor_cores = false;
  /// cuDNN's words, if it failed to prepare an algorithm that it ranked higher.
  std::string failure;

  bool has_lost_tensor_cores() const { return wanted_tensor_cores && !uses_tensor_cores; }
  bool is_first() const { return !is_last_resort && wanted_bytes == 0 && failure.empty(); }
};

}  // namespace convoy
