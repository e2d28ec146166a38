// What cuDNN's fast algorithms need, told from a convolution's shape and type. The rules are fitted
// to the plans of cuDNN 9.19 for sm_80 and sm_90, and cudnn_plans_test.cpp holds them to those.
#include <algorithm>

#include "convoy/device/conv_choice.h"
#include "convoy/device/device_model.h"

namespace convoy {
namespace {

constexpr int64_t mib = int64_t{1} << 20;

/// A run of samples has at most this much to copy, which is still work enough to fill a card.
constexpr int64_t most_copied_bytes = 224 * mib;

/// Tensor cores take channels in groups of 16 bytes.
int64_t padded_channels(int64_t channels, DType type) {
  return round_up(channels, usual_conv_alignment / size_of(type));
}

/// For one sample of x or y. cuDNN copies fp32 to round it to TF32 or to put its channels first,
/// and copies 16-bit types only to pad their channels.
int64_t operand_copy_bytes(int64_t positions, int64_t channels, DType type) {
  const int64_t padded = padded_channels(channels, type);
  return is_half(type) && padded == channels ? 0 : byte_count({positions, padded}, type);
}

/// For one sample. A padded data gradient passes through up to two more buffers on its way out.
int64_t copied_bytes(ConvPass pass, const ConvShape& shape) {
  const bool is_padded = padded_channels(shape.in_channels, shape.type) != shape.in_channels;
  const int64_t x_copies = pass == ConvPass::data_gradient && is_padded ? 3 : 1;
  const int64_t x = operand_copy_bytes(shape.input_positions(), shape.in_channels, shape.type);
  const int64_t y = operand_copy_bytes(shape.output_positions(), shape.out_channels, shape.type);
  return checked_add(checked_mul(x_copies, x), y);
}

/// What does not grow with the batch: a transformed filter, or partial sums of its gradient.
int64_t filter_bytes(ConvPass pass, const ConvShape& shape) {
  const int64_t filter = byte_count({padded_channels(shape.out_channels, shape.type), shape.taps(),
                                     padded_channels(shape.in_channels / shape.groups, shape.type)},
                                    DType::f32);
  const int64_t copies = checked_add(checked_mul(2, filter), 2 * std::min(filter, 32 * mib));
  // The smaller the filter, the more parts cuDNN cuts its gradient into, up to some hundreds.
  const int64_t parts = pass == ConvPass::weight_gradient ? 256 * std::min(filter, mib / 8) : 0;
  return checked_add(copies, std::max(parts, 4 * mib));
}

/// Room for the algorithms that these rules do not foresee, wherever that room is cheap.
int64_t least_workspace_bytes(const ConvShape& shape) {
  constexpr int64_t most = 256 * mib;
  int64_t operands = 0;
  for (const Shape& operand : {shape.x(), shape.w(), shape.y()}) {
    operands += std::min(byte_count(operand, DType::f32), most);
  }
  return std::clamp(2 * operands, 16 * mib, most);
}

int64_t workspace_bytes(ConvPass pass, const ConvShape& shape) {
  const int64_t sample = copied_bytes(pass, shape);
  const int64_t foreseen = checked_add(checked_mul(shape.batch, sample), filter_bytes(pass, shape));
  return std::max(foreseen, least_workspace_bytes(shape));
}

/// The runs are of about one length, so that the last is not left with a few samples.
int64_t most_samples(ConvPass pass, const ConvShape& shape) {
  const int64_t most = most_copied_bytes / std::max<int64_t>(copied_bytes(pass, shape), 1);
  return ceil_div(shape.batch, ceil_div(shape.batch, std::max<int64_t>(most, 1)));
}

}  // namespace

bool has_own_gpu_kernel(const ConvShape& shape, bool tf32) {
  if (tf32 || is_half(shape.type) || shape.groups > 1) return false;
  // The kernel counts elements and coordinates in 32 bits, and marks with the top two.
  constexpr int64_t most_elements = int64_t{1} << 30;
  constexpr int64_t most_extent = int64_t{1} << 27;
  // A data gradient takes a launch for each position within a stride.
  constexpr int64_t most_phases = 64;
  int64_t phases = 1;
  for (const WindowAxis& axis : shape.axes) {
    if (std::max({axis.input, axis.padding, axis.span()}) >= most_extent) return false;
    phases *= std::min({axis.stride, axis.input, most_phases + 1});
  }
  const int64_t largest =
      std::max({element_count(shape.x()), element_count(shape.w()), element_count(shape.y())});
  return phases <= most_phases && largest < most_elements;
}

const DeviceModel& cuda_model() {
  static constexpr DeviceModel model{
      .name = "cuda",
      .conv_workspace_bytes = workspace_bytes,
      .gemm_workspace_bytes = 32 * mib,  // What cuBLAS asks for on its most demanding cards.
      .runs_ahead = true,
      .most_conv_samples = most_samples,
      .uses_cudnn = true};
  return model;
}

}  // namespace convoy
