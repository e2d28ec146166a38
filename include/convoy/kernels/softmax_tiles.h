// Cross-entropy whose logits come a tile of classes at a time. For each tile, the loss keeps only
// a few sums per row, and all tiles' sums give the loss of the full softmax.
#pragma once

#include "convoy/kernels/loss.h"

namespace convoy::kernels {

/// Of one row in one tile. The first two have gradients.
struct TileSummary {
  float log_total;  ///< log(sum(exp(logits))).
  float picked;     ///< The sum of logit * target * class weight.
  float mass;       ///< The sum of target * class weight.
  float best;       ///< The largest logit.
  float is_hit;     ///< 1 where the first of the largest is the label's.
};

struct SummariseTile {
  static constexpr const char* name = "summarise_tile";
  static constexpr Direction direction = Direction::along_rows;
  using State = SoftmaxSums;
  using Stored = float;
  SoftmaxTile tile;
  TileSummary* summaries;

  CONVOY_KERNEL bool is_aligned() const { return tile.is_aligned(); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    return tile.fold<V>(run);
  }

  CONVOY_KERNEL void finish(int64_t row, const Partial<float, State>& sums) const {
    const ClassTargets& targets = tile.targets;
    const bool has_label = tile.has_label(row);
    const float mass = (has_label ? targets.own_mass(targets.labels[row]) : 0.0F) +
                       targets.share() * sums[State::weights];
    const float picked = mass != 0 ? mass * tile.reference(row) : 0.0F;
    summaries[row] = {sums[State::largest] + log(sums[State::total]),
                      picked - targets.share() * sums[State::shortfall], mass, sums[State::largest],
                      has_label && sums[State::ahead] == 0 ? 1.0F : 0.0F};
  }
};

struct SoftmaxTileGradient {
  static constexpr const char* name = "softmax_tile_gradient";
  SoftmaxTile tile;
  const TileSummary* summaries;
  const TileSummary* gradients;
  AnyFloats dlogits;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t i = row * tile.size + c;
    const V share = exp(tile.logits.at<V>(i) - summaries[row].log_total);
    dlogits.set(i, share * gradients[row].log_total +
                       tile.targets.at<V>(row, tile.first + c) * gradients[row].picked);
  }
};

/// From summaries[row, tile] to CrossEntropy's outputs. One row per column.
struct MergeTiles {
  static constexpr const char* name = "merge_tiles";
  ClassTargets targets;
  const TileSummary* summaries;
  int64_t tiles;
  RowScores scores;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    const TileSummary* row = summaries + i * tiles;
    int64_t best = 0;
    for (int64_t k = 1; k < tiles; ++k) best = row[k].best > row[best].best ? k : best;
    float total = 0;
    float picked = 0;
    float all_mass = 0;
    for (int64_t k = 0; k < tiles; ++k) {
      total += exp(row[k].log_total - row[best].best);
      picked += row[k].picked;
      all_mass += row[k].mass;
    }
    const float log_rest = log(total);
    scores.write(targets, i,
                 {(all_mass * row[best].best - picked) + all_mass * log_rest,
                  row[best].best + log_rest, row[best].is_hit != 0, all_mass});
  }
};

/// Over the grid (row, tile).
struct MergeTilesGradient {
  static constexpr const char* name = "merge_tiles_gradient";
  const int32_t* labels;
  const TileSummary* summaries;
  int64_t tiles;
  const float* log_total;
  const float* mass;
  const float* dloss;
  TileSummary* gradients;

  CONVOY_KERNEL void run(int64_t row, int64_t k) const {
    const float slope = labels[row] < 0 ? 0.0F : dloss[row];
    const float share = exp(summaries[row * tiles + k].log_total - log_total[row]);
    gradients[row * tiles + k] = {share * mass[row] * slope, -slope, 0, 0, 0};
  }
};

using SoftmaxTileKernels =
    KernelList<SummariseTile, SoftmaxTileGradient, MergeTiles, MergeTilesGradient>;

}  // namespace convoy::kernels
