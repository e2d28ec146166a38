// Kernels over one row of `count` columns, and those that add or copy along rows.
#pragma once

#include "convoy/kernels/half.h"

namespace convoy::kernels {

struct Fill {
  static constexpr const char* name = "fill";
  float value;
  float* y;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    store(y + i, splat<V>(value));
  }
};

/// The result may be a.
template <class T>
struct Add {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "add");
  const T* a;
  const T* b;
  T* result;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(a, b, result); }

  template <class V>
  CONVOY_KERNEL V value(int64_t i) const {
    return load<V>(a + i) + load<V>(b + i);
  }
};

/// result[row, c] = x[row, c] + bias[c].
template <class T>
struct AddBias {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "add_bias");
  const T* x;
  const float* bias;
  T* result;
  int64_t channels;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, bias, result); }

  template <class V>
  CONVOY_KERNEL V value(int64_t i, int64_t c) const {
    return load<V>(x + i) + load<V>(bias + c);
  }
};

/// Copies a block of columns between matrices of different widths.
struct CopyColumns {
  static constexpr const char* name = "copy_columns";
  const float* x;
  int64_t x_width;
  int64_t x_first;
  float* y;
  int64_t y_width;
  int64_t y_first;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    store(y + row * y_width + y_first + c, load<V>(x + row * x_width + x_first + c));
  }
};

/// Copies between addresses that need not be aligned, over a grid of one row.
struct CopyBytes {
  static constexpr const char* name = "copy_bytes";
  const uint8_t* from;
  uint8_t* to;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const { to[i] = from[i]; }
};

/// y[row, c] = scale * x[row / repeats, c].
template <class T>
struct RepeatRows {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "repeat_rows");
  const T* x;
  T* y;
  int64_t repeats;
  int64_t columns;
  float scale;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    store(y + row * columns + c, load<V>(x + row / repeats * columns + c) * scale);
  }
};

/// y[row, column] = x[row, column] * scales[row].
struct Dequantise {
  static constexpr const char* name = "dequantise";
  const int8_t* x;
  const float* scales;
  float* y;
  int64_t columns;

  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    y[row * columns + c] = static_cast<float>(x[row * columns + c]) * scales[row];
  }
};

using ElementwiseKernels = decltype(ForEachStorage<Add, AddBias, RepeatRows>() +
                                    KernelList<Fill, CopyColumns, CopyBytes, Dequantise>());

}  // namespace convoy::kernels
