#include "onednn_faults.h"

#include <algorithm>

#include "convoy/base/text.h"

namespace convoy::cpu {
namespace {

/// The AVX-512 kernels lose their place in a volume whose depth or height is so short that a filter
/// can leave one end's padding and enter the other's in a single step.
bool is_thin_volume(const ConvShape& shape) {
  const auto is_short = [](const WindowAxis& axis) {
    return axis.kernel > 1 && axis.input < axis.span() + axis.stride;
  };
  return shape.axes.size() == 3 && (is_short(shape.axes[0]) || is_short(shape.axes[1]));
}

/// For a strided 1x1 filter, the 1x1 kernels first copy the positions that it reads. In the weight
/// gradient they step through that copy by whole blocks of up to 16 channels, and so write past its
/// end where the input has fewer.
bool overruns_strided_copy(const ConvShape& shape) {
  return shape.in_channels < 16 &&
         std::ranges::any_of(shape.axes, [](const WindowAxis& axis) { return axis.stride > 1; });
}

}  // namespace

bool is_faulty_in_bf16(ConvPass pass, const ConvShape& shape) {
  if (is_thin_volume(shape)) return true;
  // The 1x1 kernel's wrong results all had an odd number of outputs. Their cause is not known.
  if (pass == ConvPass::data_gradient) {
    return shape.taps() == 1 && shape.out_channels / shape.groups % 2 == 1;
  }
  const auto [depth, height, width] = three_axes(shape.axes);
  return pass == ConvPass::weight_gradient && (width.input < width.stride || height.dilation > 1);
}

bool is_faulty(std::string_view implementation, ConvPass pass, const ConvShape& shape) {
  if (pass != ConvPass::weight_gradient) return false;
  if (contains(implementation, "1x1") && overruns_strided_copy(shape)) return true;
  const WindowAxis& width = shape.axes.back();
  return contains(implementation, "avx512") &&
         (is_thin_volume(shape) || (width.dilation > 1 && width.stride > 1));
}

}  // namespace convoy::cpu
