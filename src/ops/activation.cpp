#include "convoy/kernels/activation.h"

#include "convoy/graph/backward.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/storage.h"
#include "formula.h"
#include "fusion.h"

namespace convoy::ops {
namespace {

/// A rectifier for tensors that are stored as T.
template <class T, template <class> class Function>
Function<T> stored_as(Function<float> function) {
  if constexpr (std::is_empty_v<Function<T>>) {
    return {};
  } else {
    return {function.slope};
  }
}

/// Whether the output tells on which side of zero the input was. It must, for the gradient to be
/// found from the output, and for a max pool to go first.
template <class Function>
bool keeps_sign(const Function& /*function*/) {
  return true;
}

bool keeps_sign(const kernels::LeakyRelu<float>& function) {
  return function.slope >= 0;
}

/// (x) -> y, or with `is_gradient` (y, dy) -> dx. Unless it keeps_sign(), x stands in for that y.
template <class Function>
class Activation : public ElementwiseOp {
 public:
  explicit Activation(Function function = {}, bool is_gradient = false)
      : function_(function), is_gradient_(is_gradient) {}

  std::string name() const override {
    return is_gradient_ ? Function::gradient_name : Function::name;
  }
  Attributes attributes() const override {
    if constexpr (requires { function_.slope; }) return {{"negative_slope", function_.slope}};
    return {};
  }
  const Function& function() const { return function_; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  OpTraits traits() const override {
    return {.overwrites = {1, 0}, .half_inputs = {0, 1}, .half_outputs = {0}};
  }

  Term term() const override {
    const Term x = Term::input(0);
    const Term passed = is_gradient_ ? Term::input(1) : x;
    if constexpr (requires { function_.slope; }) {
      return where(x > 0, passed, passed * function_.slope);
    }
    return is_gradient_ ? where(x > 0, passed, 0) : where(x < 0, 0, x);
  }

  void lower(Lowering& at) const override {
    with_storage(at.output_type().dtype, [&]<class T>(T) { emit(at, stored_as<T>(function_)); });
  }

  void differentiate(Backward& backward) const override {
    if (is_gradient_) Op::differentiate(backward);
    const ValueId saved = keeps_sign(function_) ? backward.output() : backward.input(0);
    backward.give(0, std::make_shared<Activation>(function_, true), {saved, backward.gradient()});
  }

 private:
  template <class F>
  void emit(Lowering& at, F function) const {
    using T = typename F::Stored;
    const int64_t count = at.output_type().elements();
    if (is_gradient_) {
      at.map(kernels::ActivateGradient<F>{function, at.input<T>(0), at.input<T>(1), at.output<T>()},
             1, count);
    } else {
      at.map(kernels::Activate<F>{function, at.input<T>(0), at.output<T>()}, 1, count);
    }
  }

  Function function_;
  bool is_gradient_;
};

}  // namespace

std::optional<float> rectifier_slope(const Op& op) {
  using Leaky = kernels::LeakyRelu<float>;
  if (op.name() == kernels::Relu<float>::name) return 0.0F;
  if (op.name() != Leaky::name) return std::nullopt;
  const Leaky& function = dynamic_cast<const Activation<Leaky>&>(op).function();
  return keeps_sign(function) ? std::optional(function.slope) : std::nullopt;
}

OpPtr relu() {
  return std::make_shared<Activation<kernels::Relu<float>>>();
}

OpPtr leaky_relu(float negative_slope) {
  using Function = kernels::LeakyRelu<float>;
  return std::make_shared<Activation<Function>>(Function{negative_slope});
}

}  // namespace convoy::ops
