#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/graph/lowering.h"
#include "convoy/kernels/elementwise.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

void emit_conv(Lowering& at, ConvPass pass, const ConvShape& shape, float* x, float* w, float* y) {
  const int64_t grant = at.device().conv_workspace_bytes(pass, shape);
  at.emit(ConvCommand{pass, shape, x, w, y, at.take_bytes(grant), grant});
}

void emit_bias(Lowering& at) {
  if (at.input_count() < 3) return;
  const TensorType& y = at.output_type();
  at.map(kernels::AddBias{at.input(2), at.output(), y.columns()}, y.rows(), y.columns());
}

/// (dy, weight) -> dx, or (dy, x) -> dweight.
class ConvGradient : public Op {
 public:
  ConvGradient(ConvPass pass, ConvShape shape, TensorType result)
      : pass_(pass), shape_(std::move(shape)), result_(std::move(result)) {}

  std::string name() const override {
    return pass_ == ConvPass::data_gradient ? "conv_data_gradient" : "conv_weight_gradient";
  }

  TensorTypes output_types(const TensorTypes& /*inputs*/) const override { return {result_}; }

  void lower(Lowering& at) const override {
    if (pass_ == ConvPass::data_gradient) {
      emit_conv(at, pass_, shape_, at.output(), at.input(1), at.input(0));
    } else {
      emit_conv(at, pass_, shape_, at.input(1), at.output(), at.input(0));
    }
  }

 private:
  ConvPass pass_;
  ConvShape shape_;
  TensorType result_;
};

class Conv : public Op {
 public:
  Conv(Window window, int64_t groups) : window_(std::move(window)), groups_(groups) {}
  std::string name() const override { return "conv"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const ConvShape shape = shape_of(inputs[0], inputs[1]);
    ensure(inputs[1].columns() * groups_ == shape.in_channels, "a filter suits its input");
    return {{shape.y()}};
  }

  void lower(Lowering& at) const override {
    emit_conv(at, ConvPass::forward, shape_of(at.input_type(0), at.input_type(1)), at.input(0),
              at.input(1), at.output());
    emit_bias(at);
  }

  void differentiate(Backward& backward) const override {
    const TensorType x = backward.input_type(0);
    const TensorType w = backward.input_type(1);
    const ConvShape shape = shape_of(x, w);
    const ValueId dy = backward.gradient();
    backward.give(2, sum_rows(), {dy});
    backward.give(1, std::make_shared<ConvGradient>(ConvPass::weight_gradient, shape, w),
                  {dy, backward.input(0)});
    backward.give(0, std::make_shared<ConvGradient>(ConvPass::data_gradient, shape, x),
                  {dy, backward.input(1)});
  }

 private:
  ConvShape shape_of(const TensorType& x, const TensorType& w) const {
    return {x.shape[0], x.columns(), w.shape[0], groups_, slide(window_, x)};
  }

  Window window_;
  int64_t groups_;
};

/// The data gradient of the convolution that leads from its output to its input.
class ConvTranspose : public Op {
 public:
  ConvTranspose(Window window, Shape output_padding, int64_t groups)
      : window_(std::move(window)), output_padding_(std::move(output_padding)), groups_(groups) {}
  std::string name() const override { return "conv_transpose"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[1].shape[0] == inputs[0].columns(), "a filter suits its input");
    return {{reverse_of(inputs[0], inputs[1]).x()}};
  }

  void lower(Lowering& at) const override {
    emit_conv(at, ConvPass::data_gradient, reverse_of(at.input_type(0), at.input_type(1)),
              at.output(), at.input(1), at.input(0));
    emit_bias(at);
  }

  void differentiate(Backward& backward) const override {
    const TensorType w = backward.input_type(1);
    const ConvShape shape = reverse_of(backward.input_type(0), w);
    const ValueId dy = backward.gradient();
    backward.give(2, sum_rows(), {dy});
    backward.give(1, std::make_shared<ConvGradient>(ConvPass::weight_gradient, shape, w),
                  {backward.input(0), dy});
    backward.give(0, conv(window_, groups_), {dy, backward.input(1)});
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
      throw InputError(cat("its padding of ", window_.padding[i],
                           " leaves nothing of its input of ", format_sample(x),
                           "; use less padding or a larger kernel"));
    }
    return {x.shape[0], y.columns(), x.columns(), groups_, slide(window_, y)};
  }

  Window window_;
  Shape output_padding_;
  int64_t groups_;
};

}  // namespace

OpPtr conv(const Window& window, int64_t groups) {
  return std::make_shared<Conv>(window, groups);
}

OpPtr conv_transpose(const Window& window, const Shape& output_padding, int64_t groups) {
  return std::make_shared<ConvTranspose>(window, output_padding, groups);
}

}  // namespace convoy::ops
