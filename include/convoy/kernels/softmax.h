// Softmax and its logarithm along the rows of x[row, column], with their gradients.
#pragma once

#include <cfloat>

#include "convoy/kernels/math.h"
#include "convoy/kernels/sums.h"

namespace convoy::kernels {

/// The state of a sum of exponentials, which are measured from the largest so that none overflows.
struct ShiftedExponentials {
  enum { largest, total, terms };

  template <class V>
  CONVOY_KERNEL static void merge(Partial<V, ShiftedExponentials>& a,
                                  const Partial<V, ShiftedExponentials>& b) {
    const V ratio = exp(-magnitude(a[largest] - b[largest]));
    a[total] =
        select(a[largest] > b[largest], a[total] + b[total] * ratio, a[total] * ratio + b[total]);
    a[largest] = larger(a[largest], b[largest]);
  }
};

/// What a softmax needs to know of a row.
struct SoftmaxScale {
  float largest;
  float inverse_total;
  float log_total;
};

template <class T>
struct SoftmaxScales {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "softmax_scales");
  static constexpr Direction direction = Direction::along_rows;
  using State = ShiftedExponentials;
  using Stored = T;
  const T* x;
  SoftmaxScale* scales;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    // It starts finite, so that a lane in which all of x is -infinity adds nothing.
    V largest = splat<V>(-FLT_MAX);
    CONVOY_FOUR_AT_A_TIME
    for (int32_t i = 0; i < run.count; ++i) largest = larger(largest, load<V>(x + run[i]));
    V total{};
    CONVOY_ROLLED
    for (int32_t i = 0; i < run.count; ++i) total += exp(load<V>(x + run[i]) - largest);
    return {{largest, total}};
  }

  template <class V>
  CONVOY_KERNEL void finish(int64_t row, const Partial<V, State>& sums) const {
    scales[row] = {sums[State::largest], 1.0F / sums[State::total], log(sums[State::total])};
  }
};

/// Writes the probabilities to y, which may be x, or else their logarithms to `logs`.
template <class T>
struct SoftmaxRows {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "softmax_rows");
  using Stored = T;
  const T* x;
  const SoftmaxScale* scales;
  T* y;
  float* logs;
  int64_t columns;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, y, logs); }

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t i = row * columns + c;
    const V shifted = load<V>(x + i) - scales[row].largest;
    if (logs != nullptr) return store(logs + i, shifted - scales[row].log_total);
    store(y + i, exp(shifted) * scales[row].inverse_total);
  }
};

/// The sums of dy * y along the rows.
template <class T>
struct SoftmaxGradientSums {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "softmax_gradient_sums");
  static constexpr Direction direction = Direction::along_rows;
  using State = Sums<1>;
  using Stored = T;
  const T* dy;
  const T* y;
  float* sums;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(dy, y); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    V sum{};
    CONVOY_FOUR_AT_A_TIME
    for (int32_t i = 0; i < run.count; ++i) sum += load<V>(dy + run[i]) * load<V>(y + run[i]);
    return {{sum}};
  }

  template <class V>
  CONVOY_KERNEL void finish(int64_t row, const Partial<V, State>& total) const {
    store(sums + row, total[0]);
  }
};

/// dx may be dy. Where y holds logarithms, `sums` are those of dy alone.
template <class T>
struct SoftmaxRowsGradient {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "softmax_rows_gradient");
  using Stored = T;
  const T* dy;
  const T* y;
  const float* sums;
  T* dx;
  int64_t columns;
  bool is_log;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(dy, y, dx); }

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t i = row * columns + c;
    const V slope = load<V>(dy + i);
    const V result = load<V>(y + i);
    store(dx + i, is_log ? slope - exp(result) * sums[row] : (slope - sums[row]) * result);
  }
};

using SoftmaxKernels =
    ForEachStorage<SoftmaxScales, SoftmaxRows, SoftmaxGradientSums, SoftmaxRowsGradient>;

}  // namespace convoy::kernels
