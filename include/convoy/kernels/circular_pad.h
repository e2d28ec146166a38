// Circular padding of x[n, d, h, w, channel]; images have depth 1. A row of the grid is one
// position. No end of an axis has more padding than the axis has positions.
#pragma once

#include "convoy/kernels/half.h"

namespace convoy::kernels {

/// The sizes have 32 bits, since divisions dominate the index arithmetic.
struct CircularGeometry {
  uint32_t size[3];
  uint32_t padded[3];
  uint32_t shift[3];  ///< Position p of the padded axis shows (p + shift) modulo the size.
  int64_t channels;

  struct Place {
    uint32_t sample;
    uint32_t position[3];
  };

  CONVOY_KERNEL static Place place_of(int64_t row, const uint32_t* extents) {
    Place place{static_cast<uint32_t>(row), {}};
    for (int i = 2; i >= 0; --i) {
      place.position[i] = place.sample % extents[i];
      place.sample /= extents[i];
    }
    return place;
  }

  CONVOY_KERNEL int64_t element_of(const Place& place, const uint32_t* extents) const {
    uint32_t row = place.sample;
    for (int i = 0; i < 3; ++i) row = row * extents[i] + place.position[i];
    return row * channels;
  }
};

/// Over the positions of y.
template <class T>
struct CircularPad {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "circular_pad");
  using Stored = T;
  CircularGeometry geometry;
  const T* x;
  T* y;

  struct Row {
    const T* from;
    T* to;
  };

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, y); }

  CONVOY_KERNEL Row locate(int64_t row) const {
    CircularGeometry::Place place = CircularGeometry::place_of(row, geometry.padded);
    for (int i = 0; i < 3; ++i) {
      place.position[i] += geometry.shift[i];
      while (place.position[i] >= geometry.size[i]) place.position[i] -= geometry.size[i];
    }
    return {x + geometry.element_of(place, geometry.size), y + row * geometry.channels};
  }

  template <class V>
  CONVOY_KERNEL void run(const Row& row, int64_t c) const {
    store(row.to + c, load<V>(row.from + c));
  }
};

/// Over the positions of dx. Each adds up the gradients of all its copies.
template <class T>
struct CircularPadGradient {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "circular_pad_gradient");
  using Stored = T;
  CircularGeometry geometry;
  const T* dy;
  T* dx;

  struct Row {
    CircularGeometry::Place first_copy;
    T* to;
  };

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(dy, dx); }

  CONVOY_KERNEL Row locate(int64_t row) const {
    CircularGeometry::Place place = CircularGeometry::place_of(row, geometry.size);
    for (int i = 0; i < 3; ++i) {
      if (place.position[i] < geometry.shift[i]) place.position[i] += geometry.size[i];
      place.position[i] -= geometry.shift[i];
    }
    return {place, dx + row * geometry.channels};
  }

  template <class V>
  CONVOY_KERNEL void run(const Row& row, int64_t c) const {
    const uint32_t* first = row.first_copy.position;
    V sum{};
    CONVOY_ROLLED
    for (uint32_t d = first[0]; d < geometry.padded[0]; d += geometry.size[0]) {
      CONVOY_ROLLED
      for (uint32_t h = first[1]; h < geometry.padded[1]; h += geometry.size[1]) {
        CONVOY_ROLLED
        for (uint32_t w = first[2]; w < geometry.padded[2]; w += geometry.size[2]) {
          const CircularGeometry::Place copy{row.first_copy.sample, {d, h, w}};
          sum += load<V>(dy + geometry.element_of(copy, geometry.padded) + c);
        }
      }
    }
    store(row.to + c, sum);
  }
};

using CircularPadKernels = ForEachStorage<CircularPad, CircularPadGradient>;

}  // namespace convoy::kernels
