#include "conv_folding.h"

#include <algorithm>

#include "convoy/kernels/elementwise.h"
#include "convoy/kernels/fold_taps.h"

namespace convoy::ops {
namespace {

using kernels::FoldTaps;

constexpr int64_t most_thin_channels = 4;
constexpr int64_t most_folded_channels = 32;
/// The copy of the input is not cut into runs, so this bounds its workspace.
constexpr int64_t most_folded_bytes = int64_t{512} << 20;

WindowAxis axis_without_taps(int64_t extent) {
  return {.input = extent, .output = extent};
}

/// Gives each of the windows' positions `width` channels.
void* emit_fold(Lowering& at, const void* x, int64_t samples,
                const std::vector<WindowAxis>& windows, int64_t channels, int64_t width) {
  const auto narrow = [](int64_t count) { return static_cast<uint32_t>(count); };
  FoldTaps fold{.x = static_cast<const uint16_t*>(x),
                .channels = narrow(channels),
                .groups = narrow(width / FoldTaps::group_size)};
  int64_t rows = samples;
  const std::array<WindowAxis, 3> axes = three_axes(windows);
  for (size_t a = 0; a < 3; ++a) {
    const WindowAxis& axis = axes[a];
    fold.axes[a] = {narrow(axis.input),  narrow(axis.output),  narrow(axis.kernel),
                    narrow(axis.stride), narrow(axis.padding), narrow(axis.dilation)};
    rows *= axis.output;
  }
  fold.y = reinterpret_cast<FoldTaps::Group*>(at.take_bytes(byte_count({rows, width}, DType::f16)));
  at.map(fold, rows, fold.groups, FoldTaps::group_size);
  return fold.y;
}

}  // namespace

std::optional<FoldedConv> FoldedConv::of(const Lowering& at, const ConvShape& shape) {
  const DType type = at.input_type(0).dtype;
  const bool is_thin = shape.groups == 1 && shape.in_channels <= most_thin_channels;
  if (!at.device().uses_cudnn || !is_half(type) || !is_thin) return std::nullopt;
  FoldedConv conv;
  conv.folded_ = shape;
  conv.channels_ = conv.used_channels_ = shape.in_channels;
  for (const WindowAxis& axis : shape.axes) conv.windows_.push_back(axis_without_taps(axis.input));
  for (size_t a = shape.axes.size(); a-- > 0;) {
    const WindowAxis& axis = shape.axes[a];
    if (conv.used_channels_ * axis.kernel > most_folded_channels) break;
    conv.used_channels_ *= axis.kernel;
    conv.windows_[a] = axis;
    conv.folded_.axes[a] = axis_without_taps(axis.output);
  }
  conv.folded_.in_channels = round_up(conv.used_channels_, FoldTaps::group_size);
  const bool is_small = std::max(byte_count(shape.x(), type), byte_count(conv.folded_.x(), type)) <=
                        most_folded_bytes;
  return conv.used_channels_ > conv.channels_ && is_small ? std::optional(conv) : std::nullopt;
}

void* FoldedConv::fold_input(Lowering& at, const void* x) const {
  return emit_fold(at, x, folded_.batch, windows_, channels_, folded_.in_channels);
}

/// The folded taps and the channels are already adjacent in a filter, and only lack the zeros.
void* FoldedConv::fold_filter(Lowering& at, const void* w) const {
  return emit_fold(at, w, folded_.out_channels * folded_.taps(), {}, used_channels_,
                   folded_.in_channels);
}

void FoldedConv::unfold_gradient(Lowering& at, const float* folded, float* dw) const {
  at.map(kernels::CopyColumns{folded, folded_.in_channels, 0, dw, used_channels_, 0},
         folded_.out_channels * folded_.taps(), used_channels_);
}

}  // namespace convoy::ops
