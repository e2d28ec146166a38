#include "formula.h"

#include <numeric>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "convoy/base/text.h"
#include "convoy/kernels/hot_formulas.h"
#include "convoy/ops/elementwise.h"
#include "convoy/ops/tensor.h"

namespace convoy::ops {
namespace {

/// The extent of an axis that is counted from the last. Missing axes have an extent of 1.
int64_t extent_from_end(const Shape& shape, size_t axis) {
  return axis < shape.size() ? shape[shape.size() - 1 - axis] : 1;
}

/// Neighbouring axes along which the same inputs are broadcast count as one.
struct JoinedAxis {
  int64_t extent;
  std::vector<bool> is_in_input;
};

/// The innermost first. There is at least one.
std::vector<JoinedAxis> join_axes(const TensorTypes& inputs, const Shape& shape) {
  std::vector<JoinedAxis> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t extent = extent_from_end(shape, axis);
    if (extent == 1) continue;
    const std::vector<bool> is_in_input = transformed(
        inputs, [&](const TensorType& x) { return extent_from_end(x.shape, axis) == extent; });
    if (axes.empty() || axes.back().is_in_input != is_in_input) axes.push_back({1, is_in_input});
    axes.back().extent *= extent;
  }
  if (axes.empty()) axes.push_back({1, std::vector(inputs.size(), true)});
  return axes;
}

uint8_t axes_of_input(const std::vector<JoinedAxis>& axes, size_t input) {
  size_t bits = 0;
  for (size_t i = 0; i < axes.size(); ++i) bits |= (axes[i].is_in_input[input] ? 1U : 0U) << i;
  return bits + 1 == size_t{1} << axes.size() ? kernels::Formula::all_axes
                                              : static_cast<uint8_t>(bits);
}

kernels::Element element_of(DType type) {
  if (type == DType::bf16) return kernels::Element::bf16;
  if (type == DType::f16) return kernels::Element::fp16;
  return type == DType::i32 ? kernels::Element::i32 : kernels::Element::f32;
}

std::string format_shapes(const TensorTypes& inputs) {
  return join(transformed(inputs, [](const TensorType& x) { return format_shape(x.shape); }),
              " and ");
}

/// The numbers of the inputs that a term reads, in order.
std::vector<size_t> inputs_read_by(const Term& term) {
  std::vector<size_t> numbers;
  for (const Term& part : parts_of({term})) {
    if (part.kind() != Term::Kind::input || is_among(part.input_number(), numbers)) continue;
    numbers.push_back(part.input_number());
  }
  std::ranges::sort(numbers);
  return numbers;
}

/// The name of the compiled form of these terms, or else that of the interpreter.
template <class... Forms>
const char* choose_formula_kernel(const Terms& outputs, DType first_input,
                                  kernels::HotFormulas<Forms...> /*forms*/) {
  const char* name = kernels::Formula::name;
  if (!is_half(first_input)) return name;
  const std::string text = format_terms(outputs);
  const auto is_text = [&](const char* pattern) {
    return text == fmt::format(fmt::runtime(pattern), first_input == DType::bf16 ? "bf16" : "fp16");
  };
  ((name = std::ranges::any_of(Forms::texts, is_text) ? Forms::name : name), ...);
  return name;
}

class FormulaOp : public ElementwiseOp {
 public:
  FormulaOp(std::string name, Term term, FormulaOptions options, bool is_gradient = false)
      : name_(std::move(name)),
        term_(std::move(term)),
        options_(std::move(options)),
        input_count_(inputs_read_by(term_).back() + 1),
        is_gradient_(is_gradient) {
    ensure(compile({term_}, input_count_).has_value(), "an op's formula fits the kernel");
  }

  std::string name() const override { return name_; }
  Attributes attributes() const override { return options_.attributes; }
  Term term() const override { return term_; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs.size() == input_count_, "a node has the inputs of its op");
    for (const TensorType& x : inputs) {
      if (options_.takes_integers ? x.dtype == DType::i32
                                  : x.dtype == DType::f32 || is_half(x.dtype)) {
        continue;
      }
      throw InputError("{} takes {}, but found {}; to_float turns int32 into floats", name_,
                       options_.takes_integers ? "int32" : "floats", name_of(x.dtype));
    }
    return {
        {broadcast_shape(inputs, name_), options_.takes_integers ? DType::f32 : inputs[0].dtype}};
  }

  /// A gradient is stored as its first input is, so that fp32 in the forward pass stays so.
  OpTraits traits() const override {
    std::vector<size_t> all(input_count_);
    std::iota(all.begin(), all.end(), 0);
    OpTraits traits{.overwrites = all,
                    .follows_first_input = is_gradient_,
                    .bounds_output = options_.bounds_output,
                    .stops_gradient = options_.stops_gradient};
    if (is_gradient_) std::ranges::reverse(traits.overwrites);
    if (options_.may_be_half) {
      traits.half_inputs = all;
      traits.half_outputs = {0};
    }
    return traits;
  }

  void lower(Lowering& at) const override { emit_terms(at, {term_}); }

  void differentiate(Backward& backward) const override {
    if (is_gradient_) Op::differentiate(backward);
    for (size_t i = 0; i < input_count_; ++i) {
      if (!backward.wants(i)) continue;
      const std::optional<Term> gradient =
          gradient_of(term_, i, Term::input(input_count_), Term::input(input_count_ + 1));
      if (gradient) {
        give_unbroadcast(backward, i, add_gradient(backward, *gradient));
      } else {
        backward.give(i, fill(backward.input_type(i).shape, 0), {});
      }
    }
  }

  OpPtr in_fp32() const {
    FormulaOptions options = options_;
    options.may_be_half = false;
    return formula_op(name_, term_, options);
  }

  OpPtr with_constant(size_t position, float value) const {
    ensure(position < input_count_ && input_count_ > 1,
           "a scalar stands for one of several inputs");
    Terms inputs;
    for (size_t i = 0; i + 1 < input_count_; ++i) inputs.push_back(Term::input(i));
    inputs.insert(inputs.begin() + static_cast<int>(position), value);
    const Term term = substitute(term_, inputs);
    FormulaOptions options = options_;
    options.attributes = {{"formula", format_terms({term})}};
    return formula_op(name_, term, options);
  }

 private:
  /// Appends the node for a term of the inputs, the output and its gradient, in that order. The
  /// node reads only those that the term needs, and first those that are not broadcast.
  ValueId add_gradient(Backward& backward, const Term& gradient) const {
    ValueIds offered;
    for (size_t i = 0; i < input_count_; ++i) offered.push_back(backward.input(i));
    offered.insert(offered.end(), {backward.output(), backward.gradient()});
    if (gradient.kind() == Term::Kind::input) return offered[gradient.input_number()];

    Program& program = backward.program();
    std::vector<size_t> needed = inputs_read_by(gradient);
    std::stable_partition(needed.begin(), needed.end(), [&](size_t i) {
      return program.type(offered[i]).elements() == program.type(backward.output()).elements();
    });
    Terms renumbered(offered.size(), 0);
    for (size_t k = 0; k < needed.size(); ++k) renumbered[needed[k]] = Term::input(k);
    const FormulaOptions options{.may_be_half = options_.may_be_half};
    return program.apply(std::make_shared<FormulaOp>(
                             name_ + "_gradient", substitute(gradient, renumbered), options, true),
                         transformed(needed, [&](size_t i) { return offered[i]; }));
  }

  std::string name_;
  Term term_;
  FormulaOptions options_;
  size_t input_count_;
  bool is_gradient_;
};

}  // namespace

OpPtr formula_op(std::string name, const Term& term, FormulaOptions options) {
  return std::make_shared<FormulaOp>(std::move(name), term, std::move(options));
}

std::optional<Term> term_of(const Op& op) {
  const auto* elementwise = dynamic_cast<const ElementwiseOp*>(&op);
  return elementwise != nullptr ? std::optional(elementwise->term()) : std::nullopt;
}

OpPtr with_scalar(const OpPtr& op, size_t position, float value) {
  if (const auto* formula = dynamic_cast<const FormulaOp*>(op.get())) {
    return formula->with_constant(position, value);
  }
  const auto* elementwise = dynamic_cast<const ElementwiseOp*>(op.get());
  ensure(elementwise != nullptr, "only an elementwise op takes a scalar");
  // Rewrites know the ops with kernels of their own by their names.
  return FormulaOp(op->name() + "_scalar", elementwise->term(), {}).with_constant(position, value);
}

OpPtr in_fp32(const OpPtr& op) {
  if (const auto* formula = dynamic_cast<const FormulaOp*>(op.get())) return formula->in_fp32();
  const auto* elementwise = dynamic_cast<const ElementwiseOp*>(op.get());
  ensure(elementwise != nullptr, "only an elementwise op is kept in fp32");
  return formula_op(op->name() + "_in_fp32", elementwise->term(), {.may_be_half = false});
}

bool can_broadcast(const TensorTypes& inputs, const Shape& shape) {
  const std::vector<JoinedAxis> axes = join_axes(inputs, shape);
  return axes.size() <= 1 + kernels::most_formula_row_axes &&
         element_count(shape) / axes[0].extent <= UINT32_MAX;
}

Shape broadcast_shape(const TensorTypes& inputs, const std::string& op) {
  Shape shape;
  for (const TensorType& x : inputs) {
    if (x.shape.size() > shape.size())
      shape.insert(shape.begin(), x.shape.size() - shape.size(), 1);
    for (size_t axis = 0; axis < x.shape.size(); ++axis) {
      int64_t& extent = shape[shape.size() - 1 - axis];
      const int64_t own = extent_from_end(x.shape, axis);
      if (extent != 1 && own != 1 && own != extent) {
        throw InputError(
            "{} cannot broadcast {}; counted from the last, their axes must be equal or 1", op,
            format_shapes(inputs));
      }
      extent = std::max(extent, own);
    }
  }
  if (can_broadcast(inputs, shape)) return shape;
  throw InputError(
      "{} cannot broadcast {}, which takes more than {} runs of axes or 2^32 rows; expand an input "
      "first",
      op, format_shapes(inputs), 1 + kernels::most_formula_row_axes);
}

void emit_terms(Lowering& at, const Terms& outputs) {
  TensorTypes inputs;
  for (size_t i = 0; i < at.input_count(); ++i) inputs.push_back(at.input_type(i));
  const std::vector<JoinedAxis> axes = join_axes(inputs, at.output_type().shape);
  kernels::Formula kernel = compile(outputs, inputs.size()).value();
  kernel.columns = axes[0].extent;
  for (size_t i = 1; i < axes.size(); ++i) {
    kernel.row_extents[i - 1] = static_cast<uint32_t>(axes[i].extent);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    kernel.tensors[i] = at.input<void>(i);
    kernel.elements[i] = element_of(inputs[i].dtype);
    kernel.axes[i] = axes_of_input(axes, i);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t tensor = inputs.size() + i;
    kernel.tensors[tensor] = at.output<void>(i);
    kernel.elements[tensor] = element_of(at.output_type(i).dtype);
    kernel.axes[tensor] = kernels::Formula::all_axes;
  }
  MapCommand command =
      map_command(kernel, at.output_type().elements() / kernel.columns, kernel.columns);
  command.kernel = choose_formula_kernel(outputs, inputs[0].dtype, kernels::HotFormulaKernels());
  at.emit(command);
}

void give_unbroadcast(Backward& backward, size_t i, ValueId gradient) {
  const Shape shape = backward.input_type(i).shape;
  if (backward.program().type(gradient).shape == shape) return backward.give(i, gradient);
  backward.give(i, sum_to(shape), {gradient});
}

}  // namespace convoy::ops
