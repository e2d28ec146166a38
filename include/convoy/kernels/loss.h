// Softmax cross-entropy over logits[row, class], with PyTorch's class weights and label smoothing.
// A negative label marks a padding row, which scores zero.
#pragma once

#include <cfloat>

#include "convoy/kernels/any_floats.h"
#include "convoy/kernels/math.h"
#include "convoy/kernels/reducer.h"

namespace convoy::kernels {

struct ClassTargets {
  const int32_t* labels;
  const float* weights;  ///< Per class. Null: 1.
  float smoothing;
  int64_t classes;

  CONVOY_KERNEL float weight_of(int64_t c) const { return weights != nullptr ? weights[c] : 1.0F; }
  /// What each class gets from smoothing, before its weight.
  CONVOY_KERNEL float share() const { return smoothing / static_cast<float>(classes); }
  /// What the label's class gets beside that, with its weight.
  CONVOY_KERNEL float own_mass(int64_t label) const { return (1 - smoothing) * weight_of(label); }

  template <class V>
  CONVOY_KERNEL V weights_from(int64_t c) const {
    return weights != nullptr ? load<V>(weights + c) : splat<V>(1);
  }

  /// The row's weighted targets, from class `c` on.
  template <class V>
  CONVOY_KERNEL V at(int64_t row, int64_t c) const {
    const V target = select(lane_numbers<V>() == static_cast<float>(labels[row] - c),
                            splat<V>(1 - smoothing), V{}) +
                     share();
    return target * weights_from<V>(c);
  }
};

/// The state of a softmax over some of a row's logits. Two terms are measured from a reference
/// logit, which is the label's wherever it can be.
struct SoftmaxSums {
  enum {
    largest,
    total,      ///< Of exp(logit - largest).
    ahead,      ///< How many logits rank above the reference. Of equals, the first ranks highest.
    weights,    ///< The sum of the class weights, where labels are smoothed.
    shortfall,  ///< Likewise, of class weight * (reference - logit).
    terms
  };

  template <class V>
  CONVOY_KERNEL static void merge(Partial<V, SoftmaxSums>& a, const Partial<V, SoftmaxSums>& b) {
    const V ratio = exp(-magnitude(a[largest] - b[largest]));
    a[total] =
        select(a[largest] > b[largest], a[total] + b[total] * ratio, a[total] * ratio + b[total]);
    a[largest] = larger(a[largest], b[largest]);
    for (int k = ahead; k < terms; ++k) a[k] += b[k];
  }
};

/// logits[row, size] are those of the classes from `first` on: all classes, or a tile of them.
struct SoftmaxTile {
  ClassTargets targets;
  int64_t first;
  int64_t size;
  AnyFloats logits;

  CONVOY_KERNEL bool is_aligned() const {
    return all_aligned(logits.start, targets.weights, first);
  }

  CONVOY_KERNEL bool has_label(int64_t row) const {
    return targets.labels[row] >= first && targets.labels[row] < first + size;
  }

  /// The label's column if the tile has it, and otherwise the first.
  CONVOY_KERNEL int64_t reference_column(int64_t row) const {
    return has_label(row) ? targets.labels[row] - first : 0;
  }

  CONVOY_KERNEL float reference(int64_t row) const {
    return logits.at<float>(row * size + reference_column(row));
  }

  template <class V, class T>
  CONVOY_KERNEL static V largest_of(const T* x, const Run& run) {
    // It starts finite, so that a lane in which all logits are -infinity adds nothing.
    V largest = splat<V>(-FLT_MAX);
    CONVOY_FOUR_AT_A_TIME
    for (int32_t i = 0; i < run.count; ++i) largest = larger(largest, load<V>(x + run[i]));
    return largest;
  }

  template <class V>
  CONVOY_KERNEL Partial<V, SoftmaxSums> fold(const Run& run) const {
    const V largest =
        logits.visit([&](const auto* x) CONVOY_LAMBDA { return largest_of<V>(x, run); });
    const int64_t own_column = reference_column(run.row);
    const V own = splat<V>(reference(run.row));
    Partial<V, SoftmaxSums> sums{{largest}};
    for (int32_t i = 0; i < run.count; ++i) {
      const V logit = logits.at<V>(run[i]);
      const auto is_earlier = lane_numbers<V>() < static_cast<float>(own_column - run.column_of(i));
      sums[SoftmaxSums::total] += exp(logit - largest);
      sums[SoftmaxSums::ahead] +=
          1.0F - select(is_earlier, one_if<V>(logit < own), one_if<V>(logit <= own));
      if (targets.smoothing == 0) continue;
      const V weight = targets.weights_from<V>(first + run.column_of(i));
      sums[SoftmaxSums::weights] += weight;
      sums[SoftmaxSums::shortfall] += weight * (own - logit);
    }
    return sums;
  }
};

/// What cross-entropy gives for each row.
struct RowScores {
  float* loss;
  float* log_total;  ///< log(sum(exp(logits))), for the gradient.
  float* correct;    ///< 1 where the first of the largest logits is the label's.
  float* counted;    ///< 1 except in padding.
  float* weight;     ///< The label's.
  float* mass;       ///< What the weighted targets add up to, for the gradient.

  struct Row {
    float loss;
    float log_total;
    bool is_correct;
    float mass;
  };

  CONVOY_KERNEL void write(const ClassTargets& targets, int64_t i, const Row& row) const {
    const int32_t label = targets.labels[i];
    const bool counts = label >= 0;
    log_total[i] = row.log_total;
    loss[i] = counts ? row.loss : 0.0F;
    correct[i] = counts && row.is_correct ? 1.0F : 0.0F;
    counted[i] = counts ? 1.0F : 0.0F;
    weight[i] = counts ? targets.weight_of(label) : 0.0F;
    mass[i] = counts ? row.mass : 0.0F;
  }
};

struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";
  static constexpr Direction direction = Direction::along_rows;
  using State = SoftmaxSums;
  using Stored = float;
  SoftmaxTile all;
  RowScores scores;

  CONVOY_KERNEL bool is_aligned() const { return all.is_aligned(); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    return all.fold<V>(run);
  }

  CONVOY_KERNEL void finish(int64_t row, const Partial<float, State>& sums) const {
    const ClassTargets& targets = all.targets;
    const float log_rest = log(sums[State::total]);
    const float own_loss = (sums[State::largest] - all.reference(row)) + log_rest;
    const float mass =
        targets.own_mass(all.reference_column(row)) + targets.share() * sums[State::weights];
    scores.write(targets, row,
                 {mass * own_loss + targets.share() * sums[State::shortfall],
                  sums[State::largest] + log_rest, sums[State::ahead] == 0, mass});
  }
};

struct CrossEntropyGradient {
  static constexpr const char* name = "cross_entropy_gradient";
  ClassTargets targets;
  AnyFloats logits;
  const float* log_total;
  const float* mass;
  const float* dloss;
  AnyFloats dlogits;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t i = row * targets.classes + c;
    const int32_t label = targets.labels[row];
    const V probability = exp(logits.at<V>(i) - log_total[row]);
    const V target = targets.at<V>(row, c);
    dlogits.set(i, (probability * mass[row] - target) * (label < 0 ? 0.0F : dloss[row]));
  }
};

using LossKernels = KernelList<CrossEntropy, CrossEntropyGradient>;

}  // namespace convoy::kernels
