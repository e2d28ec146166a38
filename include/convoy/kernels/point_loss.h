// Losses that compare each element of x[sample, element] with a target t. A sample
// with a negative label is padding, and scores zero. So does an element whose target is missing.
#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/sums.h"

namespace convoy::kernels {

enum class PointLossKind : int32_t {
  absolute,   ///< |x - t|
  square,     ///< (x - t)^2
  logistic,   ///< Binary cross-entropy of sigmoid(x).
  hinge,      ///< max(0, 1 - t x), for t of 1 or -1.
  linear,     ///< -t x
  spread,     ///< exp(x) - 1 - x: twice a log-variance's part of the KL divergence from N(0, 1).
  agreement,  ///< 1 where x > 0 just if t > 0.5. It has no gradient.
  huber,      ///< (x - t)^2 / 2 within delta of t, and a straight line beyond.
};

/// A missing target is NaN, for which alone the comparison fails.
template <class V>
CONVOY_KERNEL auto is_known(V target) {
  return magnitude(target) > -1.0F;
}

struct PointTerms {
  PointLossKind kind;
  const float* x;
  const float* targets;  ///< Null: all are `target`.
  float target;
  float delta;
  const float* positive_weights;  ///< Per element of a sample, for `logistic`. Null: 1.
  const int32_t* labels;
  int64_t size;  ///< Of a sample.

  template <class V>
  CONVOY_KERNEL V target_at(int64_t i) const {
    return targets != nullptr ? load<V>(targets + i) : splat<V>(target);
  }

  /// What log(sigmoid(x)) weighs, with log(sigmoid(-x)) written as that less x.
  template <class V>
  CONVOY_KERNEL V logistic_weight(V t, int64_t c) const {
    if (positive_weights == nullptr) return splat<V>(1);
    return 1.0F + (load<V>(positive_weights + c) - 1.0F) * t;
  }
};

/// Sums each sample's losses.
struct PointLoss {
  static constexpr const char* name = "point_loss";
  static constexpr Direction direction = Direction::along_rows;
  using State = Sums<1>;
  PointTerms terms;
  float* losses;

  template <class V>
  CONVOY_KERNEL V loss_of(V x, V t, int64_t c) const {
    switch (terms.kind) {
      case PointLossKind::absolute:
        return magnitude(x - t);
      case PointLossKind::square:
        return (x - t) * (x - t);
      case PointLossKind::logistic: {
        // Each side is a sum of terms of one sign, so nothing cancels at a large |x|.
        const V weight = terms.logistic_weight(t, c);
        return weight * log1p(exp(-magnitude(x))) +
               select(x < 0.0F, (weight - (1.0F - t)) * -x, (1.0F - t) * x);
      }
      case PointLossKind::hinge:
        return larger(V{}, 1.0F - t * x);
      case PointLossKind::linear:
        return -t * x;
      case PointLossKind::spread:
        return exp(x) - 1.0F - x;
      case PointLossKind::huber: {
        const V distance = magnitude(x - t);
        const V near = smaller(splat<V>(terms.delta), distance);
        return near * (distance - near * 0.5F);
      }
      default: {
        const V yes = select(t > 0.5F, splat<V>(1), V{});
        return select(x > 0.0F, yes, 1.0F - yes);
      }
    }
  }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    V sum{};
    for (int32_t i = 0; i < run.count; ++i) {
      const V t = terms.target_at<V>(run[i]);
      sum += select(is_known(t), loss_of(load<V>(terms.x + run[i]), t, run.column_of(i)), V{});
    }
    return {{sum}};
  }

  CONVOY_KERNEL void finish(int64_t sample, const Partial<float, State>& total) const {
    losses[sample] = terms.labels[sample] < 0 ? 0.0F : total[0];
  }
};

struct PointLossGradient {
  static constexpr const char* name = "point_loss_gradient";
  PointTerms terms;
  const float* dtotal;
  float scale;
  float* dx;

  template <class V>
  CONVOY_KERNEL V slope_of(V x, V t, int64_t c) const {
    switch (terms.kind) {
      case PointLossKind::absolute:
        return select(x > t, splat<V>(1), select(x < t, splat<V>(-1), V{}));
      case PointLossKind::square:
        return (x - t) * 2.0F;
      case PointLossKind::logistic: {
        const V weight = terms.logistic_weight(t, c);
        return (1.0F - t) * sigmoid(x) - (weight - (1.0F - t)) * sigmoid(-x);
      }
      case PointLossKind::hinge:
        return select(t * x < 1.0F, -t, V{});
      case PointLossKind::linear:
        return -t;
      case PointLossKind::huber:
        return clamp(x - t, -terms.delta, terms.delta);
      default:
        return exp(x) - 1.0F;
    }
  }

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t c) const {
    const int64_t i = sample * terms.size + c;
    const float weight = terms.labels[sample] < 0 ? 0.0F : *dtotal * scale;
    const V t = terms.target_at<V>(i);
    store(dx + i, select(is_known(t), slope_of(load<V>(terms.x + i), t, c) * weight, V{}));
  }
};

using PointLossKernels = KernelList<PointLoss, PointLossGradient>;

}  // namespace convoy::kernels
