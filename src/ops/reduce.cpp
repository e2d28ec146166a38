// Sums over rows, and their gradient.
#include "convoy/ops/reduce.h"

#include "convoy/base/error.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/ops/ops.h"
#include "gradient_op.h"

namespace convoy::ops {
namespace {

/// Repeats each row, scaled, until the result has the given type.
OpPtr repeat_rows(const TensorType& result, float scale) {
  const auto lower = [=](Lowering& at) {
    const int64_t repeats = result.rows() / at.input_type(0).rows();
    with_storage(at.output_type().dtype, [&]<class T>(T) {
      at.map(
          kernels::RepeatRows<T>{at.input<T>(0), at.output<T>(), repeats, result.columns(), scale},
          result.rows(), result.columns());
    });
  };
  return gradient_op("repeat_rows", {result}, {.half_inputs = {0}, .half_outputs = {0}}, lower);
}

class SumRows : public Op {
 public:
  explicit SumRows(float scale) : scale_(scale) {}
  std::string name() const override { return "sum_rows"; }
  Attributes attributes() const override { return {{"scale", scale_}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {{{inputs[0].columns()}}};
  }

  OpTraits traits() const override { return {.half_inputs = {0}}; }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    with_storage(x.dtype, [&]<class T>(T) {
      sum(at, at.input<T>(0), {1, x.rows(), x.columns()}, at.output(), scale_);
    });
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, repeat_rows(backward.input_type(0), scale_), {backward.gradient()});
  }

 private:
  float scale_;
};

class Broadcast : public Op {
 public:
  explicit Broadcast(Shape positions) : positions_(std::move(positions)) {}
  std::string name() const override { return "broadcast"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0].shape.size() == 2, "only flat vectors are broadcast");
    TensorType y = inputs[0];
    y.shape.insert(y.shape.begin() + 1, positions_.begin(), positions_.end());
    return {y};
  }

  void lower(Lowering& at) const override { repeat_rows(at.output_type(), 1)->lower(at); }

  void differentiate(Backward& backward) const override {
    if (!backward.wants(0)) return;
    const ValueId mean = backward.program().apply(global_average_pool(), {backward.gradient()});
    backward.give(0, scale(static_cast<float>(element_count(positions_))), {mean});
  }

 private:
  Shape positions_;
};

/// Over the positions of images and volumes, or over time.
class GlobalAveragePool : public Op {
 public:
  std::string name() const override { return "global_average_pool"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0].shape.size() > 2, "there are positions to pool");
    return {{{inputs[0].shape[0], inputs[0].columns()}}};
  }

  OpTraits traits() const override { return {.half_inputs = {0}}; }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    with_storage(x.dtype, [&]<class T>(T) {
      sum(at, at.input<T>(0), {x.shape[0], positions(x), x.columns()}, at.output(),
          1.0F / static_cast<float>(positions(x)));
    });
  }

  void differentiate(Backward& backward) const override {
    const TensorType x = backward.input_type(0);
    backward.give(0, repeat_rows(x, 1.0F / static_cast<float>(positions(x))),
                  {backward.gradient()});
  }

 private:
  static int64_t positions(const TensorType& x) { return x.rows() / x.shape[0]; }
};

}  // namespace

OpPtr sum_rows(float scale) {
  return std::make_shared<SumRows>(scale);
}

OpPtr global_average_pool() {
  return std::make_shared<GlobalAveragePool>();
}

OpPtr broadcast(const Shape& positions) {
  return std::make_shared<Broadcast>(positions);
}

}  // namespace convoy::ops
