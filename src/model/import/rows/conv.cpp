// Convolutions, and the unfolding of their windows.
#include "layers.h"

namespace convoy::aten {
namespace {

/// What the forms of convolution have in common.
struct Convolution {
  explicit Convolution(const Call& call)
      : builder(call.builder()),
        weight(call.tensor("weight")),
        bias(optional_tensor(call, "bias")),
        groups(call.integer("groups", 1)) {
    if (weight.rank() < 3 || weight.rank() > 5 || weight.elements() == 0 || groups < 1 ||
        weight.size(0) % groups != 0) {
      throw InputError("a weight of {} is no filter in {} groups", format_shape(weight.shape()),
                       groups);
    }
    window = {.kernel = {weight.shape().begin() + 2, weight.shape().end()},
              .stride = per_spatial_axis(call, "stride", axes(), 1, Shape{1}),
              .padding = Shape(axes(), 0),
              .dilation = per_spatial_axis(call, "dilation", axes(), 1, Shape{1})};
  }

  size_t axes() const { return weight.rank() - 2; }

  ValueIds inputs(const Tensor& x, int64_t in_channels, int64_t out_channels) const {
    if (x.size(1) != in_channels) {
      throw InputError("its input has {} channels, but its weight takes {}", x.size(1),
                       in_channels);
    }
    const Order order = channels_last(x.rank());
    ValueIds values{x.value(builder, order), weight.value(builder, order)};
    if (bias) values.push_back(channel_vector(builder, *bias, out_channels));
    return values;
  }

  /// A convolution pads both ends alike, so the odd zero of "same" is added to x, which it returns.
  Tensor pad_to_same_size(Tensor x) {
    for (size_t i = 0; i < axes(); ++i) {
      const int64_t total = (window.kernel[i] - 1) * window.dilation[i];
      window.padding[i] = total / 2;
      if (total % 2 != 0) x = pad(x, static_cast<int64_t>(i) + 2, 0, 1);
    }
    return x;
  }

  Builder& builder;
  Tensor weight;
  std::optional<Tensor> bias;
  int64_t groups;
  ops::Window window;
};

Results import_conv(const Call& call) {
  Convolution conv(call);
  return as_batch(call.tensor("input"), conv.axes(), [&](Tensor x) {
    if (call.node().overload != "padding") {
      conv.window.padding = per_spatial_axis(call, "padding", conv.axes(), 0, Shape{0});
    } else if (call.text("padding", "valid") == "same") {
      x = conv.pad_to_same_size(x);
    }
    const ValueIds inputs =
        conv.inputs(x, checked_mul(conv.weight.size(1), conv.groups), conv.weight.size(0));
    const OpPtr op = ops::conv(conv.window, conv.groups, conv.builder.is_bounded(inputs[0]));
    return from_channels_last(conv.builder, conv.builder.apply(op, inputs));
  });
}

Results import_conv_transpose(const Call& call) {
  Convolution conv(call);
  conv.window.padding = per_spatial_axis(call, "padding", conv.axes(), 0, Shape{0});
  Shape extra = per_spatial_axis(call, "output_padding", conv.axes(), 0, Shape{0});
  return as_batch(call.tensor("input"), conv.axes(), [&](Tensor x) {
    // With dilation it may reach the stride, and is then the same as a further zero in x.
    for (size_t i = 0; i < extra.size(); ++i) {
      const int64_t stride = conv.window.stride[i];
      if (extra[i] >= stride) x = pad(x, static_cast<int64_t>(i) + 2, 0, extra[i] / stride);
      extra[i] %= stride;
    }
    const ValueIds inputs =
        conv.inputs(x, conv.weight.size(0), checked_mul(conv.weight.size(1), conv.groups));
    const OpPtr op =
        ops::conv_transpose(conv.window, extra, conv.groups, conv.builder.is_bounded(inputs[0]));
    return from_channels_last(conv.builder, conv.builder.apply(op, inputs));
  });
}

Results import_convolution(const Call& call) {
  return call.flag("transposed") ? import_conv_transpose(call) : import_conv(call);
}

/// The windows of im2col and col2im, along one axis of an image.
struct UnfoldedAxis {
  UnfoldedAxis(const Call& call, size_t axis, int64_t extent)
      : kernel(per_spatial_axis(call, "kernel_size", 2, 1)[axis]) {
    const int64_t stride = per_spatial_axis(call, "stride", 2, 1)[axis];
    const int64_t padding = per_spatial_axis(call, "padding", 2, 0)[axis];
    const int64_t dilation = per_spatial_axis(call, "dilation", 2, 1)[axis];
    windows = (extent + 2 * padding - (kernel - 1) * dilation - 1 + stride) / stride;
    taps = make_taps(checked_mul(kernel, windows), [&](int64_t i) -> std::vector<ops::Tap> {
      const int64_t position = i / windows * dilation + i % windows * stride - padding;
      if (position < 0 || position >= extent) return {};
      return {{position}};
    });
  }

  int64_t kernel;
  int64_t windows;
  ops::Taps taps;  ///< From the image's axis to [kernel, window].
};

Results import_im2col(const Call& call) {
  return as_batch(call.tensor("self"), 2, [&](const Tensor& x) {
    const UnfoldedAxis rows(call, 0, x.size(2));
    const UnfoldedAxis columns(call, 1, x.size(3));
    Tensor y = resample(call.builder(), resample(call.builder(), x, 2, rows.taps), 3, columns.taps);
    y = reshape(y,
                {x.size(0), x.size(1), rows.kernel, rows.windows, columns.kernel, columns.windows});
    return reshape(permute(y, {0, 1, 2, 4, 3, 5}), {x.size(0), -1, rows.windows * columns.windows});
  });
}

Results import_col2im(const Call& call) {
  const Shape size = per_spatial_axis(call, "output_size", 2, 1);
  const UnfoldedAxis rows(call, 0, size[0]);
  const UnfoldedAxis columns(call, 1, size[1]);
  return as_batch(call.tensor("self"), 1, [&](const Tensor& x) {
    Tensor y =
        reshape(x, {x.size(0), -1, rows.kernel, columns.kernel, rows.windows, columns.windows});
    y = reshape(permute(y, {0, 1, 2, 4, 3, 5}),
                {x.size(0), -1, std::ssize(rows.taps), std::ssize(columns.taps)});
    y = resample(call.builder(), y, 2, ops::transposed(rows.taps, size[0]));
    return resample(call.builder(), y, 3, ops::transposed(columns.taps, size[1]));
  });
}

}  // namespace

Rows conv_rows() {
  return {{"conv1d", import_conv},
          {"conv2d", import_conv},
          {"conv3d", import_conv},
          {"conv_transpose1d", import_conv_transpose},
          {"conv_transpose2d", import_conv_transpose},
          {"conv_transpose3d", import_conv_transpose},
          {"convolution", import_convolution},
          {"im2col", import_im2col},
          {"col2im", import_col2im}};
}

}  // namespace convoy::aten
