#include "convoy/ops/functor.h"

#include <algorithm>
#include <numeric>

#include "convoy/base/error.h"
#include "convoy/device/custom_kernels.h"
#include "convoy/kernels/functor.h"
#include "convoy/ops/reduce.h"
#include "gradient_op.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

/// A guess, for modelled times: a formula is a few operations.
constexpr int64_t functor_work = 4;

std::string functor_kernel_name(const std::string& type, bool is_gradient, DType storage) {
  return fmt::format("{}{}{}", type, is_gradient ? ":gradient:" : ":", name_of(storage));
}

/// 0, 1 and so on, below `count`.
std::vector<size_t> first_places(size_t count) {
  std::vector<size_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  return places;
}

/// What the two ops share. The first inputs of each are the functor's arguments.
struct BoundFunctor {
  std::string type;
  size_t inputs;
  size_t parameters;
  std::vector<std::byte> bytes;

  size_t arguments() const { return inputs + parameters; }

  kernels::FunctorOperands operands(const Lowering& at) const {
    const TensorType& x = at.input_type(0);
    // Without parameters the channels do not matter, and one long row fills more vectors.
    const int64_t rows = parameters > 0 ? x.rows() : 1;
    kernels::FunctorOperands result{.rows = rows, .columns = x.elements() / rows};
    for (size_t i = 0; i < inputs; ++i) result.inputs[i] = at.input<void>(i);
    for (size_t k = 0; k < parameters; ++k) result.parameters[k] = at.input(inputs + k);
    return result;
  }

  void emit(Lowering& at, bool is_gradient, const kernels::FunctorOperands& operands, int64_t rows,
            int64_t work) const {
    const CustomKernel* kernel = find_custom_kernel(
        custom_kernels(), functor_kernel_name(type, is_gradient, at.input_type(0).dtype));
    ensure(kernel != nullptr, "a custom layer's kernels were added");
    MapCommand command{
        .kernel = kernel->name.c_str(), .rows = rows, .columns = operands.columns, .work = work};
    static_assert(sizeof operands + kernels::most_functor_bytes <= sizeof command.functor);
    std::memcpy(command.functor.data(), &operands, sizeof operands);
    std::ranges::copy(bytes, command.functor.begin() + sizeof operands);
    at.emit(command);
  }
};

/// (arguments..., dy) -> the gradient of each argument.
OpPtr functor_gradient(const BoundFunctor& functor, const TensorTypes& arguments) {
  const auto lower = [=](Lowering& at) {
    kernels::FunctorOperands operands = functor.operands(at);
    operands.dy = at.input<void>(functor.arguments());
    for (size_t i = 0; i < functor.inputs; ++i) operands.results[i] = at.output<void>(i);

    const int64_t chunks = ceil_div(operands.rows, kernels::rows_per_chunk);
    const auto parameters = static_cast<int64_t>(functor.arguments() - functor.inputs);
    const int64_t plane = chunks * operands.columns;
    if (parameters > 0) operands.partials = at.take_floats(parameters * plane);
    functor.emit(at, true, operands, chunks,
                 2 * functor_work * std::min(operands.rows, kernels::rows_per_chunk));
    for (int64_t k = 0; k < parameters; ++k) {
      sum(at, static_cast<const float*>(advanced(operands.partials, k * plane, DType::f32)),
          {1, chunks, operands.columns}, at.output(functor.inputs + k));
    }
  };
  std::vector<size_t> tensors = first_places(functor.inputs);
  tensors.push_back(functor.arguments());
  return gradient_op(functor.type + "_gradient", arguments,
                     {tensors, tensors, first_places(functor.inputs)}, lower);
}

class FunctorOp : public Op {
 public:
  explicit FunctorOp(BoundFunctor functor) : functor_(std::move(functor)) {}
  std::string name() const override { return functor_.type; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs.size() == functor_.arguments(), "a functor is given all its arguments");
    for (size_t i = 1; i < functor_.inputs; ++i) {
      if (inputs[i].shape == inputs[0].shape) continue;
      throw InputError("its inputs must have one shape, but are {} and {}; check 'from'",
                       format_sample(inputs[0]), format_sample(inputs[i]));
    }
    return {inputs[0]};
  }

  OpTraits traits() const override {
    return {first_places(functor_.inputs), first_places(functor_.inputs), {0}};
  }

  void lower(Lowering& at) const override {
    kernels::FunctorOperands operands = functor_.operands(at);
    operands.results[0] = at.output<void>();
    functor_.emit(at, false, operands, operands.rows, functor_work);
  }

  void differentiate(Backward& backward) const override {
    ValueIds inputs;
    TensorTypes types;
    for (size_t i = 0; i < backward.input_count(); ++i) {
      inputs.push_back(backward.input(i));
      types.push_back(backward.input_type(i));
    }
    inputs.push_back(backward.gradient());
    give_all(backward, functor_gradient(functor_, types), inputs);
  }

 private:
  BoundFunctor functor_;
};

}  // namespace

void add_functor_kernels(const std::string& type, const CompiledFunctor& compiled) {
  int index = 0;  // in kernels::FunctorKernels
  for (const bool is_gradient : {false, true}) {
    for (const DType storage : {DType::f32, DType::bf16, DType::f16}) {
      custom_kernels().push_back(
          {functor_kernel_name(type, is_gradient, storage), &compiled, index++});
    }
  }
}

OpPtr functor(const std::string& type, const CompiledFunctor& compiled,
              std::vector<std::byte> bytes) {
  return std::make_shared<FunctorOp>(BoundFunctor{type, static_cast<size_t>(compiled.inputs),
                                                  static_cast<size_t>(compiled.parameters),
                                                  std::move(bytes)});
}

bool is_functor(const Op& op) {
  return dynamic_cast<const FunctorOp*>(&op) != nullptr;
}

}  // namespace convoy::ops
