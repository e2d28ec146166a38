#include "convoy/kernels/group_norm.h"

#include "convoy/base/error.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/reduce.h"
#include "gradient_op.h"

namespace convoy::ops {
namespace {

using kernels::StatisticPair;

StatisticPair take_pair(Lowering& at, int64_t count) {
  return {at.take_floats(count), at.take_floats(count)};
}

/// The ways in which group norm sees x.
struct GroupedShape {
  TensorType x;
  int64_t groups;

  int64_t positions() const { return x.rows() / x.shape[0]; }
  TensorType statistic() const { return {{x.shape[0], x.columns()}}; }
  ReducedShape by_position() const { return {x.shape[0], positions(), x.columns()}; }
  ReducedShape by_group() const { return {x.shape[0] * groups, x.columns() / groups}; }
  kernels::SampleRows rows() const { return {positions(), x.columns()}; }
};

/// (x, weight, mean, inverse deviation, dy) -> dx, dweight, dbias.
OpPtr group_norm_gradient(const GroupedShape& shape, const TensorType& weight) {
  const auto lower = [=](Lowering& at) {
    const TensorType& x = shape.x;
    const kernels::Standardised standard{at.input(0), {at.input(2), at.input(3)}};
    const StatisticPair means = take_pair(at, shape.statistic().elements());
    const StatisticPair totals = take_pair(at, shape.statistic().elements());
    const int64_t width = shape.by_group().length;
    const auto set_size = static_cast<float>(shape.positions() * width);
    reduce(at, kernels::ChannelGradientSums{standard, at.input(4), totals}, shape.by_position());
    reduce(at,
           kernels::GroupGradientMeans{totals, at.input(1), x.columns(), set_size, {means, width}},
           shape.by_group());
    sum(at, totals.second, {1, x.shape[0], x.columns()}, at.output(1));
    sum(at, totals.first, {1, x.shape[0], x.columns()}, at.output(2));
    at.map(kernels::GroupNormGradient{shape.rows(), standard, at.input(1), at.input(4), means,
                                      at.output()},
           x.rows(), x.columns());
  };
  return gradient_op("group_norm_gradient", {shape.x, weight, weight}, {.overwrites = {4, 0}},
                     lower);
}

/// (x, weight, bias) -> y, mean, inverse deviation.
class GroupNorm : public Op {
 public:
  GroupNorm(int64_t groups, float eps) : groups_(groups), eps_(eps) {}
  std::string name() const override { return "group_norm"; }
  Attributes attributes() const override { return {{"groups", groups_}, {"eps", eps_}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0].columns() % groups_ == 0, "the groups divide the channels");
    const TensorType statistic = GroupedShape{inputs[0], groups_}.statistic();
    return {inputs[0], statistic, statistic};
  }

  OpTraits traits() const override { return {.overwrites = {0}, .bounds_output = true}; }

  void lower(Lowering& at) const override {
    const GroupedShape shape{at.input_type(0), groups_};
    const StatisticPair statistics{at.output(1), at.output(2)};
    const int64_t plane = shape.statistic().elements();
    float* moments = at.take_floats(kernels::Moments::terms * plane);
    reduce(at, kernels::ChannelMoments{at.input(0), moments, plane}, shape.by_position());
    reduce(at,
           kernels::GroupStatistics{moments, plane, eps_, {statistics, shape.by_group().length}},
           shape.by_group());
    at.map(
        kernels::GroupNormalize{
            shape.rows(), {at.input(0), statistics}, at.input(1), at.input(2), at.output()},
        shape.x.rows(), shape.x.columns());
  }

  void differentiate(Backward& backward) const override {
    give_all(backward,
             group_norm_gradient({backward.input_type(0), groups_}, backward.input_type(1)),
             {backward.input(0), backward.input(1), backward.output(1), backward.output(2),
              backward.gradient()});
  }

 private:
  int64_t groups_;
  float eps_;
};

}  // namespace

OpPtr group_norm(int64_t groups, float eps) {
  return std::make_shared<GroupNorm>(groups, eps);
}

}  // namespace convoy::ops
