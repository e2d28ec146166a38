#include "convoy/ops/decoding.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/graph/views.h"
#include "convoy/kernels/decoding.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/reduce.h"
#include "convoy/ops/tensor.h"
#include "dense.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

class WriteCache : public Op {
 public:
  std::string name() const override { return "write_cache"; }
  OpTraits traits() const override { return {.overwrites = {0}, .updates_variable = true}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorType x = inputs[1];
    x.shape.at(1) = inputs[0].shape.at(1);
    ensure(x == inputs[0] && x.shape[0] == 1 && x.dtype == DType::f32,
           "a cache is one sample in fp32, with the features of what is written to it");
    return {inputs[0]};
  }

  void lower(Lowering& at) const override {
    const TensorType& cache = at.output_type();
    if (at.input(0) != at.output()) {
      at.map(kernels::CopyColumns{.x = at.input(0), .y = at.output()}, 1, cache.elements());
    }
    const int64_t columns = cache.elements() / cache.shape[1];
    at.map(
        kernels::WriteRows{at.input(1), at.input<int32_t>(2), cache.shape[1], columns, at.output()},
        at.input_type(1).shape[1], columns);
  }
};

class MatrixVector : public Op {
 public:
  std::string name() const override { return "matrix_vector"; }
  OpTraits traits() const override { return {.half_inputs = {1}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0].elements() == inputs[1].columns(), "a weight matrix suits its vector");
    return {with_columns(inputs[0], inputs[1].rows())};
  }

  void lower(Lowering& at) const override {
    const TensorType& weight = at.input_type(1);
    with_storage(weight.dtype, [&]<class T>(T) {
      reduce(
          at,
          kernels::MatrixVector<T>{at.input<T>(1), at.input(0), at.optional_input(2), at.output()},
          {weight.rows(), weight.columns()});
    });
  }

  void differentiate(Backward& backward) const override {
    const ValueId dy = backward.gradient();
    backward.give(2, sum_rows(), {dy});
    backward.give(1, dense_weight_gradient(backward.input_type(1)), {dy, backward.input(0)});
    backward.give(0, matmul(), {dy, backward.input(1)});
  }
};

/// Shorter rows, such as those of LoRA's second factor, are not worth a reduction each.
bool suits_matrix_vector(const Program& program, const Node& node) {
  constexpr int64_t least_features = 32;
  if (node.op->name() != "dense") return false;
  const TensorType& x = program.type(node.inputs[0]);
  return x.rows() == 1 && x.dtype == DType::f32 && x.columns() >= least_features;
}

}  // namespace

OpPtr write_cache() {
  return std::make_shared<WriteCache>();
}

OpPtr matrix_vector() {
  return std::make_shared<MatrixVector>();
}

void use_matrix_vector(Program& program) {
  std::vector<Node> nodes;
  for (Node& node : program.take_nodes()) {
    if (suits_matrix_vector(program, node)) {
      node.op = matrix_vector();
      // A variable in 16 bits is widened just before each of its readers, and for that one alone.
      if (!nodes.empty() && nodes.back().op->name() == "widen" &&
          nodes.back().outputs[0] == node.inputs[1]) {
        node.inputs[1] = nodes.back().inputs[0];
        nodes.pop_back();
      }
    }
    nodes.push_back(std::move(node));
  }
  for (Node& node : nodes) program.append(std::move(node));
}

void end_at_last_cache(Program& program) {
  ensure(program.results().empty(), "a program that only fills caches has no results");
  std::vector<Node> nodes = program.take_nodes();
  while (!nodes.empty() && !updates_variable(program, nodes.back())) nodes.pop_back();
  for (Node& node : nodes) program.append(std::move(node));
}

}  // namespace convoy::ops
