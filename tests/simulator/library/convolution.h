// The three passes of a grouped convolution, as cuDNN defines them.
#pragma once

#include <array>
#include <cstdint>

namespace convoy::simulator {

/// Dimensions are N, C, D, H, W whatever the layout; a filter's are K, C / groups, D, H, W.
/// Two-dimensional tensors have D = 1.
struct Layout {
  std::array<int64_t, 5> sizes;
  std::array<int64_t, 5> strides;  ///< in elements

  int64_t elements() const;
  /// The number of elements from the first to the last, with any gaps.
  int64_t extent() const;
};

/// Indexes the operands.
enum Role { x_role, w_role, y_role };

struct Convolution {
  Role result;  ///< y for the forward pass, x or w for the pass that gives its gradient
  std::array<Layout, 3> layouts;
  std::array<int64_t, 3> strides, padding, dilation;  ///< along D, H and W; padding is leading
  bool flips_filter;  ///< a true convolution rather than a cross-correlation
  float alpha, beta;
};

/// result = alpha * pass + beta * result, which is not read when beta is zero.
void convolve(const Convolution& convolution, const std::array<float*, 3>& operands);

}  // namespace convoy::simulator
