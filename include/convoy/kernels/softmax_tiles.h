// Cross-entropy whose logits come a tile of classes at a time. Each tile is boiled down to a
// summary for each row, and the summaries give the loss of the full softmax.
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

/// logits[row, size] are those of the classes from `first` on.
struct SoftmaxTile {
  /// A row is first summed into this many partial sums of each of the `terms`.
  static constexpr int64_t lanes = 64;
  enum { largest, total, weighted_logits, weights, terms };

  ClassTargets targets;
  int64_t first;
  int64_t size;
  const float* logits;

  /// The rest of a row is summed one by one.
  CONVOY_KERNEL int64_t in_lanes() const { return size / lanes * lanes; }
};

/// partials[row, term, lane], over the grid (row, lane). The tile must fill its lanes at least
/// once.
struct SumTileLanes {
  static constexpr const char* name = "sum_tile_lanes";
  SoftmaxTile tile;
  float* partials;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t lane) const {
    constexpr int64_t lanes = SoftmaxTile::lanes;
    const float* logits = tile.logits + row * tile.size;
    const float* weights = tile.targets.weights;
    V sums[SoftmaxTile::terms] = {};
    V largest = load<V>(logits + lane);
    for (int64_t c = lane; c < tile.in_lanes(); c += lanes) {
      largest = larger(largest, load<V>(logits + c));
    }
    for (int64_t c = lane; c < tile.in_lanes(); c += lanes) {
      const V logit = load<V>(logits + c);
      const V weight = weights != nullptr ? load<V>(weights + tile.first + c) : splat<V>(1);
      sums[SoftmaxTile::total] += exp(logit - largest);
      sums[SoftmaxTile::weighted_logits] += weight * logit;
      sums[SoftmaxTile::weights] += weight;
    }
    sums[SoftmaxTile::largest] = largest;
    for (int term = 0; term < SoftmaxTile::terms; ++term) {
      store(partials + (row * SoftmaxTile::terms + term) * lanes + lane, sums[term]);
    }
  }
};

/// One row per column.
struct SummariseTile {
  static constexpr const char* name = "summarise_tile";
  SoftmaxTile tile;
  const float* partials;
  TileSummary* summaries;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t row) const {
    const ClassTargets& targets = tile.targets;
    const float* logits = tile.logits + row * tile.size;
    const int64_t lanes = tile.in_lanes() > 0 ? SoftmaxTile::lanes : 0;
    float best = logits[0];
    for (int64_t i = 0; i < lanes; ++i) best = larger(best, partial(row, SoftmaxTile::largest, i));
    for (int64_t c = tile.in_lanes(); c < tile.size; ++c) best = larger(best, logits[c]);

    float total = 0;
    float weighted_logits = 0;
    float weights = 0;
    for (int64_t i = 0; i < lanes; ++i) {
      total +=
          partial(row, SoftmaxTile::total, i) * exp(partial(row, SoftmaxTile::largest, i) - best);
      weighted_logits += partial(row, SoftmaxTile::weighted_logits, i);
      weights += partial(row, SoftmaxTile::weights, i);
    }
    for (int64_t c = tile.in_lanes(); c < tile.size; ++c) {
      total += exp(logits[c] - best);
      weighted_logits += targets.weight_of(tile.first + c) * logits[c];
      weights += targets.weight_of(tile.first + c);
    }
    TileSummary summary{best + logf(total), targets.share() * weighted_logits,
                        targets.share() * weights, best, 0};
    const int64_t own = targets.labels[row] - tile.first;
    if (own >= 0 && own < tile.size) {
      const float mass = (1 - targets.smoothing) * targets.weight_of(targets.labels[row]);
      summary.picked += mass * logits[own];
      summary.mass += mass;
      bool is_hit = logits[own] == best;
      for (int64_t c = 0; is_hit && c < own; ++c) is_hit = logits[c] < best;
      summary.is_hit = is_hit ? 1.0F : 0.0F;
    }
    summaries[row] = summary;
  }

  CONVOY_KERNEL float partial(int64_t row, int term, int64_t lane) const {
    return partials[(row * SoftmaxTile::terms + term) * SoftmaxTile::lanes + lane];
  }
};

struct SoftmaxTileGradient {
  static constexpr const char* name = "softmax_tile_gradient";
  SoftmaxTile tile;
  const TileSummary* summaries;
  const TileSummary* gradients;
  float* dlogits;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t i = row * tile.size + c;
    const V share = exp(load<V>(tile.logits + i) - summaries[row].log_total);
    store(dlogits + i, share * gradients[row].log_total +
                           tile.targets.at<V>(row, tile.first + c) * gradients[row].picked);
  }
};

/// From summaries[row, tile] to CrossEntropy's outputs. One row per column.
struct MergeTiles {
  static constexpr const char* name = "merge_tiles";
  ClassTargets targets;
  const TileSummary* summaries;
  int64_t tiles;
  float* loss;
  float* log_total;
  float* correct;
  float* counted;
  float* weight;
  float* mass;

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
    const float log_rest = logf(total);
    const int32_t label = targets.labels[i];
    log_total[i] = row[best].best + log_rest;
    correct[i] = row[best].is_hit;
    counted[i] = weight[i] = mass[i] = loss[i] = 0;
    if (label < 0) return;
    counted[i] = 1;
    weight[i] = targets.weight_of(label);
    mass[i] = all_mass;
    loss[i] = (all_mass * row[best].best - picked) + all_mass * log_rest;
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
    KernelList<SumTileLanes, SummariseTile, SoftmaxTileGradient, MergeTiles, MergeTilesGradient>;

}  // namespace convoy::kernels
