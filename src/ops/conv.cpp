#include <algorithm>

#include "conv_folding.h"
#include "conv_runs.h"
#include "convoy/base/error.h"
#include "convoy/graph/lowering.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/ops/storage.h"
#include "dense.h"
#include "gradient_op.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

// Convolutions whose one window is the whole sample, as the matrix products that they are.

/// Whether it is ungrouped and its one window is exactly a sample, as at either end of a DCGAN.
bool is_dense_layer(const ConvShape& shape) {
  return shape.groups == 1 && std::ranges::all_of(shape.axes, [](const WindowAxis& axis) {
           return axis.kernel == axis.input && axis.padding == 0;
         });
}

/// A pass of such a layer, in the type of the node's first input. A weight gradient is fp32.
void emit_as_product(Lowering& at, ConvPass pass, const ConvShape& shape, void* x, void* w,
                     void* y) {
  const int64_t samples = shape.batch;
  const int64_t inputs = shape.taps() * shape.in_channels;
  const int64_t units = shape.out_channels;
  GemmCommand product{samples, units, inputs, false, true, x, w, y};
  if (pass == ConvPass::data_gradient) product = {samples, inputs, units, false, false, y, w, x};
  if (pass == ConvPass::weight_gradient) product = {units, inputs, samples, true, false, y, x, w};
  product.factor_type = at.input_type(0).dtype;
  product.result_type = pass == ConvPass::weight_gradient ? DType::f32 : product.factor_type;
  at.emit(granted_gemm(at, product));
}

void emit_runs(Lowering& at, ConvPass pass, const ConvShape& shape, void* x, void* w, void* y) {
  const ConvRuns runs(at, pass, shape, x, y);
  for (int64_t i = 0; i < runs.count(); ++i) runs.emit(i, w);
}

/// A pass that reads the filter, which is the second input.
void emit_conv(Lowering& at, ConvPass pass, const ConvShape& shape, void* x, void* y) {
  void* w = at.input<void>(1);
  if (at.device().uses_cudnn && is_dense_layer(shape))
    return emit_as_product(at, pass, shape, x, w, y);
  const auto folded = pass == ConvPass::forward ? FoldedConv::of(at, shape) : std::nullopt;
  if (!folded) return emit_runs(at, pass, shape, x, w, y);
  void* folded_w = folded->fold_filter(at, w);
  emit_runs(at, pass, folded->shape(), folded->fold_input(at, x), folded_w, y);
}

/// `total` is fp32, although the libraries give each run's sum in the type of the factors.
void sum_runs(Lowering& at, const ConvShape& shape, void* x, void* dy, float* total) {
  const ConvRuns runs(at, ConvPass::weight_gradient, shape, x, dy);
  const DType type = at.input_type(0).dtype;
  const int64_t count = element_count(shape.w());
  float* part = runs.count() > 1 ? at.take_floats(count) : nullptr;
  void* narrow = is_half(type) ? at.take_bytes(byte_count({count}, type)) : nullptr;
  for (int64_t i = 0; i < runs.count(); ++i) {
    float* wide = i == 0 ? total : part;
    runs.emit(i, is_half(type) ? narrow : wide);
    if (is_half(type)) emit_cast(at, narrow, type, wide, DType::f32, count);
    if (i > 0) at.map(kernels::Add<float>{total, part, total}, 1, count);
  }
}

void emit_weight_gradient(Lowering& at, const ConvShape& shape) {
  void* dy = at.input<void>(0);
  void* x = at.input<void>(1);
  if (at.device().uses_cudnn && is_dense_layer(shape)) {
    return emit_as_product(at, ConvPass::weight_gradient, shape, x, at.output(), dy);
  }
  const auto folded = FoldedConv::of(at, shape);
  if (!folded) return sum_runs(at, shape, x, dy, at.output());
  float* gradient = at.take_floats(element_count(folded->shape().w()));
  sum_runs(at, folded->shape(), folded->fold_input(at, x), dy, gradient);
  folded->unfold_gradient(at, gradient, at.output());
}

/// (dy, x) -> dweight.
OpPtr conv_weight_gradient(const ConvShape& shape, const TensorType& weight) {
  return gradient_op("conv_weight_gradient", {weight}, weight_gradient_traits(),
                     [=](Lowering& at) { emit_weight_gradient(at, shape); });
}

/// (dy, weight) -> dx.
OpPtr conv_data_gradient(const ConvShape& shape, const TensorType& x) {
  return gradient_op("conv_data_gradient", {x}, product_traits(), [=](Lowering& at) {
    emit_conv(at, ConvPass::data_gradient, shape, at.output<void>(), at.input<void>(0));
  });
}

/// Engines know two axes or three, so a signal is an image of one line, which it is in memory too.
std::vector<WindowAxis> engine_axes(const Window& window, const TensorType& x) {
  std::vector<WindowAxis> axes = slide(window, x);
  if (axes.size() == 1) axes.insert(axes.begin(), WindowAxis());
  return axes;
}

/// Undoes that for a result, whose operand is `x`.
TensorType with_axes_of(const TensorType& x, Shape result) {
  if (result.size() > x.shape.size()) result.erase(result.begin() + 1);
  return {result};
}

class Conv : public Op {
 public:
  Conv(Window window, int64_t groups, bool has_bounded_input)
      : window_(std::move(window)), groups_(groups), has_bounded_input_(has_bounded_input) {}
  std::string name() const override { return "conv"; }
  Attributes attributes() const override { return attributes_of(window_, groups_); }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const ConvShape shape = shape_of(inputs[0], inputs[1]);
    ensure(inputs[1].columns() * groups_ == shape.in_channels, "a filter suits its input");
    return {with_axes_of(inputs[0], shape.y())};
  }

  OpTraits traits() const override { return product_traits(); }

  void lower(Lowering& at) const override {
    emit_conv(at, ConvPass::forward, shape_of(at.input_type(0), at.input_type(1)),
              at.input<void>(0), at.output<void>());
    emit_bias(at);
  }

  void differentiate(Backward& backward) const override {
    const TensorType x = backward.input_type(0);
    const TensorType w = backward.input_type(1);
    const ConvShape shape = shape_of(x, w);
    const ValueId dy = backward.gradient();
    backward.give(2, sum_rows(), {dy});
    backward.give(1, conv_weight_gradient(shape, w), {dy, backward.input(0)});
    backward.give(0, conv_data_gradient(shape, x), {dy, backward.input(1)});
  }

 private:
  ConvShape shape_of(const TensorType& x, const TensorType& w) const {
    return {x.shape[0], x.columns(),       w.shape[0], groups_, engine_axes(window_, x),
            DType::f32, has_bounded_input_};
  }

  Window window_;
  int64_t groups_;
  bool has_bounded_input_;
};

/// The data gradient of the convolution that leads from its output to its input.
class ConvTranspose : public Op {
 public:
  ConvTranspose(Window window, Shape output_padding, int64_t groups, bool has_bounded_input)
      : window_(std::move(window)),
        output_padding_(std::move(output_padding)),
        groups_(groups),
        has_bounded_input_(has_bounded_input) {}
  std::string name() const override { return "conv_transpose"; }
  Attributes attributes() const override { return attributes_of(window_, groups_); }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[1].shape[0] == inputs[0].columns(), "a filter suits its input");
    return {with_axes_of(inputs[0], reverse_of(inputs[0], inputs[1]).x())};
  }

  OpTraits traits() const override { return product_traits(); }

  void lower(Lowering& at) const override {
    emit_conv(at, ConvPass::data_gradient, reverse_of(at.input_type(0), at.input_type(1)),
              at.output<void>(), at.input<void>(0));
    emit_bias(at);
  }

  void differentiate(Backward& backward) const override {
    const TensorType w = backward.input_type(1);
    const ConvShape shape = reverse_of(backward.input_type(0), w);
    const ValueId dy = backward.gradient();
    backward.give(2, sum_rows(), {dy});
    backward.give(1, conv_weight_gradient(shape, w), {backward.input(0), dy});
    backward.give(0, conv(window_, groups_, has_bounded_input_), {dy, backward.input(1)});
  }

 private:
  ConvShape reverse_of(const TensorType& x, const TensorType& w) const {
    require_spatial(x);
    TensorType y = with_columns(x, checked_mul(w.columns(), groups_));
    for (size_t i = 0; i < window_.kernel.size(); ++i) {
      int64_t& extent = y.shape[i + 1];
      extent = checked_mul(extent - 1, window_.stride[i]) - 2 * window_.padding[i] +
               (window_.kernel[i] - 1) * window_.dilation[i] + 1 + output_padding_[i];
      if (extent >= 1) continue;
      throw InputError(
          "its padding of {} leaves nothing of its input of {}; use less padding or a larger "
          "kernel",
          window_.padding[i], format_sample(x));
    }
    return {x.shape[0], y.columns(),       x.columns(), groups_, engine_axes(window_, y),
            DType::f32, has_bounded_input_};
  }

  Window window_;
  Shape output_padding_;
  int64_t groups_;
  bool has_bounded_input_;
};

}  // namespace

OpPtr conv(const Window& window, int64_t groups, bool has_bounded_input) {
  return std::make_shared<Conv>(window, groups, has_bounded_input);
}

OpPtr conv_transpose(const Window& window, const Shape& output_padding, int64_t groups,
                     bool has_bounded_input) {
  return std::make_shared<ConvTranspose>(window, output_padding, groups, has_bounded_input);
}

}  // namespace convoy::ops
