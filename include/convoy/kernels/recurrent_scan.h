// All time steps of a recurrent layer in one launch on a GPU. A block of threads owns a tile of
// samples and units, and keeps its part of the weights in shared memory from step to step. It
// multiplies in fp32, in an order that only the shape decides.
#pragma once

#include "convoy/kernels/multiply_add.h"
#include "convoy/kernels/recurrent.h"
#include "convoy/kernels/reducer.h"

namespace convoy::kernels {

/// The layout of a scan's blocks. In the product, a thread takes one gate, four samples, all the
/// tile's units, and every 16th term of their sums.
struct ScanTile {
  static constexpr int samples = 16;
  static constexpr int units = 8;
  static constexpr int lanes = 16;
  static constexpr int samples_per_thread = 4;
  static constexpr int threads_per_gate = samples / samples_per_thread * lanes;
  static constexpr int cells = samples * units;
  /// Padding keeps neighbouring cells' sums in different banks of shared memory.
  static constexpr int lane_stride = lanes + 1;

  struct alignas(16) FourWeights {
    float of_unit[4];
  };
};

/// `Step` is a cell's kernel, forward or backward. Between two steps, the scan computes the product
/// that the next one reads.
template <class Step>
struct RecurrentScan {
  static constexpr const char* name = Step::scan_name;
  static constexpr int gates = Step::gates;
  static constexpr int threads = gates * ScanTile::threads_per_gate;

  Step step;
  int64_t samples;
  const float* weight;  ///< [gate * unit, unit].
  const float*
      sequence;  ///< What the steps write, and the product reads: h, or the gates' gradients.
  float* product;
  const float* start;  ///< Going forward, the state before the first step.

  CONVOY_KERNEL int64_t unit_tiles() const {
    return (step.shape.units + ScanTile::units - 1) / ScanTile::units;
  }
  CONVOY_KERNEL int64_t blocks() const {
    return unit_tiles() * ((samples + ScanTile::samples - 1) / ScanTile::samples);
  }
  CONVOY_KERNEL int64_t weight_floats() const { return gates * ScanTile::units * step.shape.units; }
  CONVOY_KERNEL int64_t shared_floats() const {
    return weight_floats() + int64_t{gates} * ScanTile::cells * ScanTile::lane_stride;
  }

  /// A Grid's in_each_block(work) and in_all_blocks(work) call work(block, thread, shared) for each
  /// thread. The first then waits for the thread's block, and the second for the whole grid.
  template <class Grid>
  CONVOY_KERNEL void run(Grid& grid) const {
    grid.in_each_block(
        [&](int block, int thread, float* shared) { fetch_weights(block, thread, shared); });
    for (int64_t turn = 0; turn < step.shape.length; ++turn) {
      const int64_t time = Step::is_backward ? step.shape.length - 1 - turn : turn;
      // For the last step, `product` already holds the gradient of the last state.
      const bool has_product = !Step::is_backward || turn > 0;
      if (has_product) {
        grid.in_each_block(
            [&](int block, int thread, float* shared) { multiply(block, thread, shared, time); });
      }
      grid.in_all_blocks([&](int block, int thread, float* shared) {
        if (thread < ScanTile::cells) update_cell(block, thread, shared, time, has_product);
      });
    }
  }

 private:
  CONVOY_KERNEL int units() const { return static_cast<int>(step.shape.units); }
  CONVOY_KERNEL int first_unit(int block) const {
    return block % static_cast<int>(unit_tiles()) * ScanTile::units;
  }
  CONVOY_KERNEL int first_sample(int block) const {
    return block / static_cast<int>(unit_tiles()) * ScanTile::samples;
  }

  /// Into shared[gate, half of the tile, term, 4], transposed for the backward pass.
  CONVOY_KERNEL void fetch_weights(int block, int thread, float* shared) const {
    for (int i = thread; i < weight_floats(); i += threads) {
      const int term = i / 4 % units();
      const int half = i / 4 / units();
      const int unit = first_unit(block) + half % 2 * 4 + i % 4;
      const int64_t row = half / 2 * units() + (Step::is_backward ? term : unit);
      shared[i] = unit < units() ? weight[row * units() + (Step::is_backward ? unit : term)] : 0.0F;
    }
  }

  /// The terms that a gate's weights multiply. Each is written once, by an earlier step.
  CONVOY_KERNEL const float* factors_of(int64_t sample, int gate, int64_t time) const {
    CellShape shape = step.shape;
    shape.time = Step::is_backward ? time + 1 : time - 1;
    if constexpr (Step::is_backward) {
      return sequence + shape.in_sequence(sample, gates, int64_t{gate} * units());
    } else {
      return time == 0 ? start + shape.in_matrix(sample, Step::state_parts, 0)
                       : sequence + shape.in_sequence(sample, 1, 0);
    }
  }

  /// The lanes' sums follow the weights, as [gate, cell, lane].
  CONVOY_KERNEL float* sums_of(float* shared, int gate, int cell) const {
    return shared + weight_floats() + (gate * ScanTile::cells + cell) * ScanTile::lane_stride;
  }

  CONVOY_KERNEL void multiply(int block, int thread, float* shared, int64_t time) const {
    constexpr int rows = ScanTile::samples_per_thread;
    const int gate = thread / ScanTile::threads_per_gate;
    const int first_row = thread % ScanTile::threads_per_gate / ScanTile::lanes * rows;
    const int lane = thread % ScanTile::lanes;
    if (first_sample(block) + first_row >= samples) return;
    const auto* weights =
        reinterpret_cast<const ScanTile::FourWeights*>(shared) + 2 * gate * units();
    const float* factors[rows];
    for (int r = 0; r < rows; ++r) {
      // Rows beyond the last sample repeat it, and nothing reads their sums.
      factors[r] =
          factors_of(at_most(first_sample(block) + first_row + r, samples - 1), gate, time);
    }
    float sums[rows][ScanTile::units] = {};
    CONVOY_FOUR_AT_A_TIME
    for (int term = lane; term < units(); term += ScanTile::lanes) {
      const ScanTile::FourWeights halves[2] = {weights[term], weights[units() + term]};
      for (int r = 0; r < rows; ++r) {
        const float factor = factors[r][term];
        for (int u = 0; u < ScanTile::units; ++u) {
          sums[r][u] = multiply_add(factor, halves[u / 4].of_unit[u % 4], sums[r][u]);
        }
      }
    }
    for (int r = 0; r < rows; ++r) {
      for (int u = 0; u < ScanTile::units; ++u) {
        sums_of(shared, gate, (first_row + r) * ScanTile::units + u)[lane] = sums[r][u];
      }
    }
  }

  /// Completes a cell's part of the product, which is all of it that the cell reads.
  CONVOY_KERNEL void update_cell(int block, int cell, float* shared, int64_t time,
                                 bool has_product) const {
    const int sample = first_sample(block) + cell / ScanTile::units;
    const int unit = first_unit(block) + cell % ScanTile::units;
    if (sample >= samples || unit >= units()) return;
    float all_gates = 0;
    for (int gate = 0; has_product && gate < gates; ++gate) {
      float sum = 0;
      for (int lane = 0; lane < ScanTile::lanes; ++lane) sum += sums_of(shared, gate, cell)[lane];
      if (!Step::is_backward)
        product[step.shape.in_matrix(sample, gates, gate * units() + unit)] = sum;
      all_gates += sum;
    }
    if (Step::is_backward && has_product)
      product[step.shape.in_matrix(sample, 1, unit)] = all_gates;
    Step now = step;
    now.shape.time = time;
    now.template run<float>(sample, unit);
  }
};

/// Only the CUDA engine compiles these.
/// Only a GPU runs these, so the name of their list keeps them out of AllKernels.
using RecurrentScans = KernelList<RecurrentScan<LstmStep>, RecurrentScan<LstmStepGradient>,
                                  RecurrentScan<GruStep>, RecurrentScan<GruStepGradient>>;

}  // namespace convoy::kernels
