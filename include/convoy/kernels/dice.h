// The soft Dice loss of logits[sample, position, class]. Masks have few classes, so a vector holds
// neighbouring positions. A position with a negative label does not count.
#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/strided.h"
#include "convoy/kernels/sums.h"

namespace convoy::kernels {

/// What the softmax of each position is made from. A row is sample * positions + position.
struct PositionScores {
  const float* logits;
  const int32_t* labels;
  int64_t positions;
  int64_t classes;

  template <class V>
  CONVOY_KERNEL V label(int64_t row) const {
    return gather<V>(labels + row, 1);
  }

  template <class V>
  CONVOY_KERNEL V logit(int64_t row, int64_t c) const {
    return gather<V>(logits + row * classes + c, classes);
  }

  template <class V>
  CONVOY_KERNEL V largest_logit(int64_t row) const {
    V largest = splat<V>(-INFINITY);
    CONVOY_ROLLED
    for (int64_t c = 0; c < classes; ++c) largest = larger(largest, logit<V>(row, c));
    return largest;
  }
};

/// Writes probabilities[sample, class, position], over the grid (sample, position). They are zero
/// where a position does not count.
struct DiceProbabilities {
  static constexpr const char* name = "dice_probabilities";
  PositionScores scores;
  float* probabilities;

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t position) const {
    const int64_t row = sample * scores.positions + position;
    float* first = probabilities + sample * scores.classes * scores.positions + position;
    const V largest = scores.largest_logit<V>(row);
    V total{};
    CONVOY_ROLLED
    for (int64_t c = 0; c < scores.classes; ++c) {
      const V share = exp(scores.logit<V>(row, c) - largest);
      store(first + c * scores.positions, share);
      total += share;
    }
    const V label = scores.label<V>(row);
    const V scale = 1.0F / total;
    CONVOY_ROLLED
    for (int64_t c = 0; c < scores.classes; ++c) {
      float* place = first + c * scores.positions;
      store(place, select(label < 0.0F, V{}, load<V>(place) * scale));
    }
  }
};

/// The sums over one sample's positions for one class.
struct ClassOverlap {
  float shared;     ///< The class's probabilities where it is the label.
  float predicted;  ///< All its probabilities.
  float labelled;   ///< The number of positions where it is the label.
};

/// Along the rows of probabilities[sample * class, position].
struct DiceOverlaps {
  static constexpr const char* name = "dice_overlaps";
  static constexpr Direction direction = Direction::along_rows;
  using State = Sums<3>;
  using Stored = float;
  PositionScores scores;
  const float* probabilities;
  ClassOverlap* overlaps;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(probabilities); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    const int64_t first_row = run.row / scores.classes * scores.positions;
    const auto own_class = static_cast<float>(run.row % scores.classes);
    Partial<V, State> sums{};
    CONVOY_ROLLED
    for (int32_t i = 0; i < run.count; ++i) {
      const V probability = load<V>(probabilities + run[i]);
      const V is_label = one_if<V>(scores.label<V>(first_row + run.column_of(i)) == own_class);
      sums[0] += probability * is_label;
      sums[1] += probability;
      sums[2] += is_label;
    }
    return sums;
  }

  CONVOY_KERNEL void finish(int64_t result, const Partial<float, State>& total) const {
    overlaps[result] = {total[0], total[1], total[2]};
  }
};

/// The slopes of a sample's loss by one position's probability of a class.
struct DiceSlopes {
  float where_labelled;
  float elsewhere;
};

/// Writes each sample's loss and its slopes[sample, class], with one sample per column.
struct DiceLosses {
  static constexpr const char* name = "dice_losses";
  /// As in nnU-Net, it is added above and below the line, so an empty class has no 0 / 0.
  static constexpr float smoothing = 1e-5F;
  const ClassOverlap* overlaps;
  const float* class_weights;  ///< Without these, each class weighs 1.
  int64_t classes;
  float* losses;
  DiceSlopes* slopes;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t sample) const {
    const ClassOverlap* own = overlaps + sample * classes;
    float weight = 0;
    CONVOY_ROLLED
    for (int64_t c = 0; c < classes; ++c) {
      weight += own[c].labelled * (class_weights != nullptr ? class_weights[c] : 1.0F);
    }
    const float weight_per_class = weight / static_cast<float>(classes - 1);
    float shortfall = 0;
    slopes[sample * classes] = {0, 0};
    CONVOY_ROLLED
    for (int64_t c = 1; c < classes; ++c) {
      const float size = own[c].predicted + own[c].labelled + smoothing;
      const float dice = (2 * own[c].shared + smoothing) / size;
      const float steepness = weight_per_class / size;
      shortfall += 1 - dice;
      slopes[sample * classes + c] = {steepness * (dice - 2), steepness * dice};
    }
    losses[sample] = weight_per_class * shortfall;
  }
};

/// Takes those slopes back through the softmax, over the grid (sample, position).
struct DiceGradient {
  static constexpr const char* name = "dice_gradient";
  PositionScores scores;
  const DiceSlopes* slopes;
  const float* dlosses;
  float* dlogits;  ///< This may be the logits.

  template <class V>
  CONVOY_KERNEL V slope(int64_t sample, int64_t c, V label) const {
    const DiceSlopes own = slopes[sample * scores.classes + c];
    return select(label == static_cast<float>(c), splat<V>(own.where_labelled),
                  splat<V>(own.elsewhere));
  }

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t position) const {
    const int64_t row = sample * scores.positions + position;
    const V label = scores.label<V>(row);
    const V largest = scores.largest_logit<V>(row);
    V total{};
    V total_slope{};
    CONVOY_ROLLED
    for (int64_t c = 0; c < scores.classes; ++c) {
      const V share = exp(scores.logit<V>(row, c) - largest);
      total += share;
      total_slope += share * slope(sample, c, label);
    }
    const V mean_slope = total_slope / total;
    const V scale = dlosses[sample] / total;
    CONVOY_ROLLED
    for (int64_t c = 0; c < scores.classes; ++c) {
      const V share = exp(scores.logit<V>(row, c) - largest);
      const V gradient = share * (slope(sample, c, label) - mean_slope) * scale;
      scatter(dlogits + row * scores.classes + c, scores.classes,
              select(label < 0.0F, V{}, gradient));
    }
  }
};

using DiceKernels = KernelList<DiceProbabilities, DiceOverlaps, DiceLosses, DiceGradient>;

}  // namespace convoy::kernels
