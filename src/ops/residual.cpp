// The end of a residual block as one op: batch norm, the shortcut and a rectifier. The shortcut may
// end in a batch norm of its own.
#include "batch_norm.h"
#include "convoy/base/lists.h"
#include "convoy/kernels/norm_rectify.h"
#include "fusion.h"

namespace convoy::ops {
namespace {

struct BlockEnd {
  std::vector<float> eps;  ///< One for each of the one or two norms.
  kernels::Rectifier rectifier;

  size_t norms() const { return eps.size(); }
  bool is_pair() const { return norms() == 2; }
  std::string name() const { return is_pair() ? "norm_pair_rectify" : "norm_add_rectify"; }
};

/// (x, mean, scale, dy, offset, slope) -> dx, for a norm whose sums are known.
OpPtr norm_input_gradient(const TensorType& type) {
  const auto lower = [](Lowering& at) {
    const TensorType& x = at.input_type(0);
    with_storage(x.dtype, [&]<class T>(T) {
      at.map(kernels::PlainNormGradient<T>{{at.input<T>(0), at.input(1), at.input<T>(3)},
                                           {at.input(4), at.input(5), at.input(2)},
                                           at.output<T>(),
                                           x.columns()},
             x.rows(), x.columns());
    });
  };
  const OpTraits traits{.overwrites = {3, 0},
                        .half_inputs = {0, 3},
                        .half_outputs = {0},
                        .follows_first_input = true};
  return gradient_op("batch_norm_input_gradient", {type}, traits, lower);
}

/// (a saved norm, y or else the second saved norm, dy, optional more dy) -> the gradient of the
/// block's sum, and for each norm: dweight, dbias, offset, slope.
class ResidualSums : public Op {
 public:
  static constexpr size_t outputs_per_norm = 4;

  explicit ResidualSums(BlockEnd end)
      : end_(std::move(end)), dy_(SavedNorm::inputs + (end_.is_pair() ? SavedNorm::inputs : 1)) {}
  std::string name() const override { return end_.name() + "_gradient"; }
  size_t dy() const { return dy_; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorTypes outputs(1 + outputs_per_norm * end_.norms(), inputs[1]);
    outputs[0] = inputs[0];
    return outputs;
  }

  OpTraits traits() const override {
    return {.overwrites = {dy_, dy_ + 1},
            .half_inputs = {0, SavedNorm::inputs, dy_, dy_ + 1},
            .half_outputs = {0},
            .follows_first_input = true};
  }

  void lower(Lowering& at) const override {
    with_storage(at.input_type(0).dtype, [&]<class T>(T) { emit<T>(at); });
  }

 private:
  template <class T>
  void emit(Lowering& at) const {
    const auto saved = [&](size_t i) { return SavedNorm{at, end_.eps[i], i * SavedNorm::inputs}; };
    const auto factors = [&](size_t i) {
      const size_t first = 1 + i * outputs_per_norm;
      return saved(i).factors(first, at.output(first + 2), at.output(first + 3));
    };
    const ReducedShape shape{1, saved(0).type().rows(), saved(0).type().columns()};
    const bool has_more = at.input_count() > dy_ + 1;
    const kernels::SumGradient<T> dsum{end_.rectifier, at.input<T>(dy_),
                                       at.input<T>(has_more ? dy_ + 1 : dy_), has_more ? 1 : 0.5F,
                                       at.output<T>()};
    const T* x = at.input<T>(0);
    const T* second = at.input<T>(SavedNorm::inputs);
    if (end_.is_pair()) {
      const kernels::NormPair<T> pair{{saved(0).affine(), saved(1).affine()}, {x, second}};
      reduce(at, kernels::NormPairGradientSums<T>{pair, dsum, {factors(0), factors(1)}}, shape, 2);
    } else {
      reduce(at,
             kernels::ResidualNormSums<T>{{dsum, x, saved(0).affine().mean, second}, factors(0)},
             shape);
    }
  }

  BlockEnd end_;
  size_t dy_;
};

class Residual : public Op {
 public:
  explicit Residual(BlockEnd end) : end_(std::move(end)) {}
  std::string name() const override { return end_.name(); }
  Attributes attributes() const override {
    return {{"eps", end_.eps}, {"negative_slope", end_.rectifier.leak}};
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return norm_output_types(inputs, end_.norms());
  }

  OpTraits traits() const override {
    return {.overwrites = {0, shortcut},
            .half_inputs = {0, shortcut},
            .half_outputs = {0},
            .follows_first_input = true};
  }

  void lower(Lowering& at) const override {
    const TensorType& y = at.output_type();
    const kernels::Affine norm = emit_statistics(at, end_.eps[0]);
    with_storage(y.dtype, [&]<class T>(T) {
      const T* x = at.input<T>(0);
      const T* other = at.input<T>(shortcut);
      if (end_.is_pair()) {
        const kernels::NormPair<T> pair{{norm, emit_statistics(at, end_.eps[1], 1)}, {x, other}};
        at.map(kernels::NormPairRectify<T>{pair, end_.rectifier, at.output<T>(), y.columns()},
               y.rows(), y.columns());
      } else {
        at.map(
            kernels::NormAddRectify<T>{norm, end_.rectifier, x, other, at.output<T>(), y.columns()},
            y.rows(), y.columns());
      }
    });
  }

  /// The sums are an op of their own, so that their result can take the place of dy.
  void differentiate(Backward& backward) const override {
    ValueIds inputs = saved_by_norm(backward);
    const ValueIds second =
        end_.is_pair() ? saved_by_norm(backward, 1) : ValueIds{backward.output()};
    append(inputs, second);
    inputs.push_back(backward.gradient());
    const ValueIds sums =
        backward.program().apply_all(std::make_shared<ResidualSums>(end_), inputs);
    if (!end_.is_pair()) backward.give(shortcut, sums[0]);
    for (size_t norm = 0; norm < end_.norms(); ++norm) {
      const ValueId* saved = &inputs[norm * SavedNorm::inputs];
      const ValueId* own = &sums[1 + norm * ResidualSums::outputs_per_norm];
      backward.give(3 * norm, norm_input_gradient(backward.input_type(3 * norm)),
                    {saved[0], saved[1], saved[3], sums[0], own[2], own[3]});
      backward.give(3 * norm + 1, own[0]);
      backward.give(3 * norm + 2, own[1]);
    }
  }

 private:
  static constexpr size_t shortcut = 3;

  BlockEnd end_;
};

}  // namespace

OpPtr residual(std::vector<float> eps, float slope) {
  return std::make_shared<Residual>(BlockEnd{std::move(eps), {slope}});
}

bool can_add_to_last_input(const Node& node) {
  const auto* sums = dynamic_cast<const ResidualSums*>(node.op.get());
  return sums != nullptr && node.inputs.size() == sums->dy() + 1;
}

}  // namespace convoy::ops
