#pragma once

#include "convoy/kernels/random_lanes.h"

namespace convoy::kernels {

/// Over the grid (sample, element). The same kernel on dy gives the gradient, so no mask is stored.
template <class T>
struct Dropout {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "dropout");
  using Stored = T;
  RandomStream random;
  const SlotInfo* slot;
  float probability;
  float scale;
  int64_t sample_size;
  const T* x;
  T* y;

  /// With a copy of the slot, which would otherwise be read again after each store.
  struct Sample {
    SlotInfo slot;
    int64_t row;
  };

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, y, sample_size); }
  CONVOY_KERNEL Sample locate(int64_t row) const { return {*slot, row}; }

  template <class V>
  CONVOY_KERNEL void run(const Sample& sample, int64_t element) const {
    const V number = uniform_lanes<V>(random, sample.slot, sample.row, element);
    const int64_t i = sample.row * sample_size + element;
    store(y + i, load<V>(x + i) * select(number < probability, V{}, splat<V>(scale)));
  }
};

using DropoutKernels = ForEachStorage<Dropout>;

}  // namespace convoy::kernels
