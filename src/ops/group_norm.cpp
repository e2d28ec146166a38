// Group norm and layer norm.
#include "convoy/kernels/group_norm.h"

#include "batch_norm.h"
#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/graph/lowering.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/reduce.h"

namespace convoy::ops {
namespace {

/// What is normalised together, in a tensor of one shape.
struct Grouping {
  int64_t samples;
  kernels::GroupShape shape;

  int64_t parts() const { return samples * shape.chunks(); }
  int64_t rows() const { return samples * shape.positions * shape.groups; }
  float* take_partials(Lowering& at) const {
    return at.take_floats(2 * parts() * shape.channels());
  }

  void emit_partials(Lowering& at, const kernels::GroupPartials& kernel) const {
    at.map(kernel, parts() * shape.groups, shape.width,
           std::min(shape.positions, kernels::rows_per_chunk));
  }

  void emit_means(Lowering& at, const kernels::GroupMeans& kernel) const {
    at.map(kernel, samples, shape.groups, shape.chunks() * shape.width);
  }
};

/// (x, weight, mean, variance, dy) -> dx, dweight, dbias.
class GroupNormGradient : public Op {
 public:
  GroupNormGradient(std::string name, const Grouping& grouping)
      : name_(std::move(name)), grouping_(grouping) {}
  std::string name() const override { return name_ + "_gradient"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {inputs[0], inputs[1], inputs[1]};
  }

  void lower(Lowering& at) const override {
    const kernels::GroupShape& shape = grouping_.shape;
    const float* weight = at.input(1);
    float* partials = grouping_.take_partials(at);
    float* offset = at.take_floats(grouping_.samples * shape.groups);
    float* slope = at.take_floats(grouping_.samples * shape.groups);
    grouping_.emit_partials(at,
                            {shape, at.input(0), at.input(2), at.input(4), at.input(3), partials});
    grouping_.emit_means(at, {shape, partials, 0, weight, offset});
    grouping_.emit_means(at, {shape, partials, 1, weight, slope});
    sum_columns(at, partials, grouping_.parts(), shape.channels(), {at.output(2), at.output(1)});
    at.map(kernels::GroupGradient{shape, at.input(0), at.input(2), at.input(3), weight, at.input(4),
                                  offset, slope, at.output()},
           grouping_.rows(), shape.width);
  }

 private:
  std::string name_;
  Grouping grouping_;
};

/// (x, weight, bias) -> y, mean, variance.
class GroupNorm : public Op {
 public:
  /// With `by_row`, each position is a sample of its own.
  GroupNorm(int64_t groups, float eps, bool by_row) : groups_(groups), eps_(eps), by_row_(by_row) {}
  std::string name() const override { return by_row_ ? "layer_norm" : "group_norm"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0].columns() % groups_ == 0, "the groups divide the channels");
    const TensorType statistic{{grouping_of(inputs[0]).samples, groups_}};
    return {inputs[0], statistic, statistic};
  }

  void lower(Lowering& at) const override {
    const Grouping grouping = grouping_of(at.input_type(0));
    const kernels::GroupShape& shape = grouping.shape;
    const float* x = at.input(0);
    float* mean = at.output(1);
    float* variance = at.output(2);
    float* partials = grouping.take_partials(at);
    grouping.emit_partials(at, {shape, x, nullptr, nullptr, nullptr, partials});
    grouping.emit_means(at, {shape, partials, 0, nullptr, mean});
    grouping.emit_partials(at, {shape, x, mean, nullptr, nullptr, partials});
    grouping.emit_means(at, {shape, partials, 1, nullptr, variance});
    at.map(kernels::GroupNormalize{shape, x, mean, variance, at.input(1), at.input(2), at.output()},
           grouping.rows(), shape.width);
  }

  void differentiate(Backward& backward) const override {
    const Grouping grouping = grouping_of(backward.input_type(0));
    give_norm_gradients(backward, std::make_shared<GroupNormGradient>(name(), grouping),
                        {backward.gradient()});
  }

 private:
  Grouping grouping_of(const TensorType& x) const {
    const int64_t samples = by_row_ ? x.rows() : x.shape[0];
    return {samples, {x.rows() / samples, groups_, x.columns() / groups_, eps_}};
  }

  int64_t groups_;
  float eps_;
  bool by_row_;
};

}  // namespace

OpPtr group_norm(int64_t groups, float eps) {
  return std::make_shared<GroupNorm>(groups, eps, false);
}

OpPtr layer_norm(float eps) {
  return std::make_shared<GroupNorm>(1, eps, true);
}

}  // namespace convoy::ops
