// Group norm and layer norm.
#include "convoy/kernels/group_norm.h"

#include "convoy/base/error.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/reduce.h"
#include "gradient_op.h"

namespace convoy::ops {
namespace {

using kernels::ByChannel;
using kernels::ByRow;
using kernels::StatisticPair;

StatisticPair take_pair(Lowering& at, int64_t count) {
  return {at.take_floats(count), at.take_floats(count)};
}

// A norm says how its statistics lie, and emits their reductions. Going forward the op's inputs
// start with x, and going back with x and the weight.

struct LayerNorm {
  using Layout = ByRow;
  static constexpr const char* name = "layer_norm";
  float eps;

  Attributes attributes() const { return {{"eps", eps}}; }
  static Layout layout_of(const TensorType& /*x*/) { return {}; }
  static TensorType statistic_of(const TensorType& x) { return {{x.rows(), 1}}; }

  void emit_statistics(Lowering& at, const StatisticPair& statistics) const {
    const TensorType& x = at.input_type(0);
    reduce(at, kernels::LayerStatistics{at.input(0), eps, {statistics, 1}},
           {x.rows(), x.columns()});
  }

  /// Also writes dweight and dbias, to outputs 1 and 2.
  static void emit_means(Lowering& at, const kernels::Standardised<Layout>& standard,
                         const float* dy, const StatisticPair& means) {
    const TensorType& x = at.input_type(0);
    const auto channels = static_cast<float>(x.columns());
    reduce(at, kernels::LayerGradientMeans{standard, at.input(1), dy, channels, {means, 1}},
           {x.rows(), x.columns()});
    reduce(at, kernels::ChannelGradientSums<Layout>{standard, dy, {at.output(2), at.output(1)}},
           {1, x.rows(), x.columns()});
  }
};

struct GroupNorm {
  using Layout = ByChannel;
  static constexpr const char* name = "group_norm";
  float eps;
  int64_t groups;

  Attributes attributes() const { return {{"groups", groups}, {"eps", eps}}; }
  static Layout layout_of(const TensorType& x) { return {x.rows() / x.shape[0]}; }
  static ReducedShape by_position(const TensorType& x) {
    return {x.shape[0], layout_of(x).positions, x.columns()};
  }
  ReducedShape by_group(const TensorType& x) const {
    return {x.shape[0] * groups, x.columns() / groups};
  }

  TensorType statistic_of(const TensorType& x) const {
    ensure(x.columns() % groups == 0, "the groups divide the channels");
    return {{x.shape[0], x.columns()}};
  }

  void emit_statistics(Lowering& at, const StatisticPair& statistics) const {
    const TensorType& x = at.input_type(0);
    const int64_t plane = statistic_of(x).elements();
    float* moments = at.take_floats(kernels::Moments::terms * plane);
    reduce(at, kernels::ChannelMoments{at.input(0), moments, plane}, by_position(x));
    reduce(at, kernels::GroupStatistics{moments, plane, eps, {statistics, by_group(x).length}},
           by_group(x));
  }

  void emit_means(Lowering& at, const kernels::Standardised<Layout>& standard, const float* dy,
                  const StatisticPair& means) const {
    const TensorType& x = at.input_type(0);
    const int64_t width = by_group(x).length;
    const auto set_size = static_cast<float>(layout_of(x).positions * width);
    const StatisticPair totals = take_pair(at, statistic_of(x).elements());
    reduce(at, kernels::ChannelGradientSums<Layout>{standard, dy, totals}, by_position(x));
    reduce(at,
           kernels::GroupGradientMeans{totals, at.input(1), x.columns(), set_size, {means, width}},
           by_group(x));
    sum(at, totals.second, {1, x.shape[0], x.columns()}, at.output(1));
    sum(at, totals.first, {1, x.shape[0], x.columns()}, at.output(2));
  }
};

/// (x, weight, mean, inverse deviation, dy) -> dx, dweight, dbias.
template <class Norm>
OpPtr sample_norm_gradient(const Norm& norm, const TensorType& x, const TensorType& weight) {
  const auto lower = [=](Lowering& at) {
    using Layout = typename Norm::Layout;
    const kernels::Standardised<Layout> standard{at.input(0), {at.input(2), at.input(3)}};
    const StatisticPair means = take_pair(at, at.input_type(2).elements());
    norm.emit_means(at, standard, at.input(4), means);
    at.map(kernels::SampleNormGradient<Layout>{Norm::layout_of(x), standard, at.input(1),
                                               at.input(4), means, at.output(), x.columns()},
           x.rows(), x.columns());
  };
  return gradient_op(fmt::format("{}_gradient", Norm::name), {x, weight, weight},
                     {.overwrites = {4, 0}}, lower);
}

/// (x, weight, bias) -> y, mean, inverse deviation.
template <class Norm>
class SampleNorm : public Op {
 public:
  explicit SampleNorm(const Norm& norm) : norm_(norm) {}
  std::string name() const override { return Norm::name; }
  Attributes attributes() const override { return norm_.attributes(); }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const TensorType statistic = norm_.statistic_of(inputs[0]);
    return {inputs[0], statistic, statistic};
  }

  OpTraits traits() const override { return {.overwrites = {0}, .bounds_output = true}; }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    const StatisticPair statistics{at.output(1), at.output(2)};
    norm_.emit_statistics(at, statistics);
    at.map(kernels::SampleNormalize<typename Norm::Layout>{Norm::layout_of(x),
                                                           {at.input(0), statistics},
                                                           at.input(1),
                                                           at.input(2),
                                                           at.output(),
                                                           x.columns()},
           x.rows(), x.columns());
  }

  void differentiate(Backward& backward) const override {
    give_all(backward, sample_norm_gradient(norm_, backward.input_type(0), backward.input_type(1)),
             {backward.input(0), backward.input(1), backward.output(1), backward.output(2),
              backward.gradient()});
  }

 private:
  Norm norm_;
};

}  // namespace

OpPtr group_norm(int64_t groups, float eps) {
  return std::make_shared<SampleNorm<GroupNorm>>(GroupNorm{eps, groups});
}

OpPtr layer_norm(float eps) {
  return std::make_shared<SampleNorm<LayerNorm>>(LayerNorm{eps});
}

}  // namespace convoy::ops
