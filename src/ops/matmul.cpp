// The shapes and the gradient of matmul.
#include "matmul.h"

#include <numeric>

#include "axes.h"
#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "dense.h"
#include "view_op.h"

namespace convoy::ops {
namespace {

/// A batch of matrices, and whether a product takes them transposed.
struct MatmulFactor {
  ValueId value;
  bool is_transposed;

  MatmulFactor transposed() const { return {value, !is_transposed}; }
};

ValueId in_shape(Program& program, ValueId x, const Shape& shape) {
  return program.type(x).shape == shape ? x : program.apply(reshape(shape), {x});
}

/// Returns the rows of all the factor's matrices as one matrix.
ValueId stacked_rows(Program& program, MatmulFactor factor) {
  if (factor.is_transposed) {
    AxisList order(program.type(factor.value).shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::iter_swap(order.end() - 2, order.end() - 1);
    factor.value = program.apply(permute(order), {factor.value});
  }
  const TensorType type = program.type(factor.value);
  return in_shape(program, factor.value, {type.rows(), type.columns()});
}

bool is_view_of_variable(const Program& program, ValueId value) {
  const Node* source = program.producer(value);
  if (source == nullptr) return program.values()[value].source == Value::Source::variable;
  return dynamic_cast<const ViewOp*>(source->op.get()) != nullptr &&
         is_view_of_variable(program, source->inputs[0]);
}

class Matmul : public Op {
 public:
  Matmul(bool transposes_a, bool transposes_b, bool keeps_fp32, bool reads_fp32 = false)
      : transposes_a_(transposes_a),
        transposes_b_(transposes_b),
        keeps_fp32_(keeps_fp32),
        reads_fp32_(reads_fp32) {}
  bool reads_fp32() const { return reads_fp32_; }
  std::string name() const override { return "matmul"; }
  OpTraits traits() const override {
    if (reads_fp32_) return {.is_product = true};
    return keeps_fp32_ ? weight_gradient_traits() : product_traits();
  }

  Attributes attributes() const override {
    Attributes all;
    if (transposes_a_) all.emplace_back("transpose_a", true);
    if (transposes_b_) all.emplace_back("transpose_b", true);
    return all;
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    for (const TensorType& factor : inputs) require_floats(factor, name());
    return {{shapes_of(inputs[0], inputs[1]).result}};
  }

  StridedMatmul product(const TensorType& a, const TensorType& b) const {
    return {shapes_of(a, b), keeps_fp32_};
  }

  void lower(Lowering& at) const override { product(at.input_type(0), at.input_type(1)).lower(at); }

  void differentiate(Backward& backward) const override {
    Program& program = backward.program();
    const MatmulShapes shapes = shapes_of(backward.input_type(0), backward.input_type(1));
    const MatmulFactor dy{in_shape(program, backward.gradient(), shapes.stored[2]), false};
    for (const size_t i : {1, 0}) {
      if (!backward.wants(i)) continue;
      const MatmulFactor other{in_shape(program, backward.input(1 - i), shapes.stored[1 - i]),
                               !shapes.is_transposed[1 - i]};
      // da = dy b' and db = a' dy. A factor that is stored transposed needs their transposes.
      auto [left, right] = i == 0 ? std::pair(dy, other) : std::pair(other, dy);
      if (shapes.is_transposed[i])
        std::tie(left, right) = std::pair(right.transposed(), left.transposed());
      const bool is_weight = is_view_of_variable(program, backward.input(i));
      const ValueId gradient = summed_product(program, left, right, shapes, i, is_weight);
      backward.give(i, in_shape(program, gradient, backward.input_type(i).shape));
    }
  }

 private:
  MatmulShapes shapes_of(const TensorType& a, const TensorType& b) const {
    return {a.shape, b.shape, transposes_a_, transposes_b_};
  }

  /// Returns left right, summed over the axes of the batch along which `factor` was repeated.
  ValueId summed_product(Program& program, MatmulFactor left, MatmulFactor right,
                         const MatmulShapes& shapes, size_t factor, bool is_weight) const {
    const Shape& stored = shapes.stored[factor];
    const int64_t matrices = element_count({stored.begin(), stored.end() - 2});
    const bool is_repeated = matrices < element_count(shapes.batch);
    const bool is_one_product = is_repeated && matrices == 1;
    if (is_one_product) {
      left = {stacked_rows(program, left.transposed()), true};
      right = {stacked_rows(program, right), false};
    }
    const bool needs_sum = is_repeated && !is_one_product;
    const ValueId products =
        program.apply(std::make_shared<Matmul>(left.is_transposed, right.is_transposed,
                                               is_weight || needs_sum, reads_fp32_),
                      {left.value, right.value});
    return needs_sum ? program.apply(sum_to(stored), {products}) : products;
  }

  bool transposes_a_;
  bool transposes_b_;
  bool keeps_fp32_;
  bool reads_fp32_;
};

}  // namespace

MatmulShapes::MatmulShapes(const Shape& a, const Shape& b, bool transposes_a, bool transposes_b)
    : stored{a.size() > 1 ? a : Shape{1, a[0]}, b.size() > 1 ? b : Shape{b[0], 1}},
      is_transposed{transposes_a && a.size() > 1, transposes_b && b.size() > 1} {
  // Counts from the last axis, and gives 1 before the first.
  const auto extent = [&](size_t factor, size_t from_end) -> int64_t {
    if (from_end < 2 && is_transposed[factor]) from_end = 1 - from_end;
    const Shape& shape = stored[factor];
    return from_end < shape.size() ? shape[shape.size() - 1 - from_end] : 1;
  };
  m = extent(0, 1);
  k = extent(0, 0);
  n = extent(1, 0);
  bool suits = extent(1, 1) == k;
  for (size_t i = std::max(stored[0].size(), stored[1].size()); i-- > 2;) {
    const auto [least, most] = std::minmax({extent(0, i), extent(1, i)});
    suits = suits && (least == most || least == 1);
    batch.push_back(most);
  }
  if (!suits) {
    throw InputError(
        "cannot multiply {}{} by {}{}; the first must have as many columns as the second has rows, "
        "and their leading sizes must be the same or 1",
        format_shape(a), is_transposed[0] ? " transposed" : "", format_shape(b),
        is_transposed[1] ? " transposed" : "");
  }
  stored[2] = batch_of(m, n);
  result = batch;
  if (a.size() > 1) result.push_back(m);
  if (b.size() > 1 || result.empty()) result.push_back(n);
}

Shape MatmulShapes::batch_of(int64_t rows, int64_t columns) const {
  Shape shape = batch;
  shape.insert(shape.end(), {rows, columns});
  return shape;
}

OpPtr matmul(bool transposes_a, bool transposes_b) {
  return std::make_shared<Matmul>(transposes_a, transposes_b, false);
}

OpPtr matmul_in_fp32(bool transposes_a, bool transposes_b) {
  return std::make_shared<Matmul>(transposes_a, transposes_b, true, true);
}

/// A product in fp32 does not count, since one that reads views would be rounded again.
bool is_matmul(const Op& op) {
  const auto* product = dynamic_cast<const Matmul*>(&op);
  return product != nullptr && !product->reads_fp32();
}

StridedMatmul product_of(const Program& program, const Node& node) {
  return dynamic_cast<const Matmul&>(*node.op).product(program.type(node.inputs[0]),
                                                       program.type(node.inputs[1]));
}

}  // namespace convoy::ops
