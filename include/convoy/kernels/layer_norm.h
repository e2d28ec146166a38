// Layer norm and RMSNorm, along the rows of x[row, channel]. RMSNorm is a layer norm that takes the
// mean to be zero, so the two share their kernels. x and dx are stored as X, and y and dy as Y:
// either both in one type, or X in fp32 and Y in 16 bits.
#pragma once

#include "convoy/kernels/sums.h"

namespace convoy::kernels {

#define CONVOY_NAME_FOR_NORM(X, Y, name) \
  (std::is_same_v<X, Y> ? CONVOY_NAME_FOR(Y, name) : CONVOY_NAME_FOR(Y, name "_fp32_and"))

/// The rows of x, and the statistics that standardise them.
template <class X>
struct NormedRows {
  const X* x;
  float* mean;
  float* inverse_deviation;  ///< 1 / sqrt(the mean square of x - mean, plus eps).

  /// `i` is a flat index.
  template <class V>
  CONVOY_KERNEL V standardised(int64_t row, int64_t i) const {
    return (load<V>(x + i) - mean[row]) * inverse_deviation[row];
  }
};

/// Finds a row's statistics, and then writes its y.
template <class X, class Y>
struct LayerNorm {
  static constexpr const char* name = CONVOY_NAME_FOR_NORM(X, Y, "layer_norm");
  static constexpr Direction direction = Direction::along_rows;
  using State = Moments;
  using Stored = Y;
  NormedRows<X> rows;
  const float* weight;
  const float* bias;  ///< It may be null.
  Y* y;
  int64_t channels;
  float eps;
  bool subtracts_mean;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(rows.x, weight, bias, y); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    return Moments::of<V>(rows.x, run);
  }

  CONVOY_KERNEL void finish(int64_t row, const Partial<float, State>& total) const {
    const float mean = total[Moments::mean];
    const float mean_square = Moments::variance(total) + (subtracts_mean ? 0.0F : mean * mean);
    rows.mean[row] = subtracts_mean ? mean : 0.0F;
    rows.inverse_deviation[row] = 1.0F / square_root(mean_square + eps);
  }

  template <class V>
  CONVOY_KERNEL void map(int64_t row, int64_t c) const {
    const int64_t i = row * channels + c;
    const V scaled = rows.template standardised<V>(row, i) * load<V>(weight + c);
    store(y + i, bias != nullptr ? scaled + load<V>(bias + c) : scaled);
  }
};

/// Finds two means of a row, and then writes its dx.
template <class X, class Y>
struct LayerNormGradient {
  static constexpr const char* name = CONVOY_NAME_FOR_NORM(X, Y, "layer_norm_gradient");
  static constexpr Direction direction = Direction::along_rows;
  using State = Sums<2>;
  using Stored = Y;
  NormedRows<X> rows;
  const float* weight;
  const Y* dy;
  float* offset;  ///< For each row, the mean of weight * dy.
  float* slope;   ///< Likewise, of that times the standardised x.
  X* dx;
  int64_t channels;
  bool subtracts_mean;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(rows.x, weight, dy, dx); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    Partial<V, State> sums{};
    CONVOY_FOUR_AT_A_TIME
    for (int32_t i = 0; i < run.count; ++i) {
      const V scaled = load<V>(dy + run[i]) * load<V>(weight + run.column_of(i));
      sums[0] += scaled;
      sums[1] += scaled * rows.template standardised<V>(run.row, run[i]);
    }
    return sums;
  }

  CONVOY_KERNEL void finish(int64_t row, const Partial<float, State>& total) const {
    offset[row] = subtracts_mean ? total[0] / static_cast<float>(channels) : 0.0F;
    slope[row] = total[1] / static_cast<float>(channels);
  }

  template <class V>
  CONVOY_KERNEL void map(int64_t row, int64_t c) const {
    const int64_t i = row * channels + c;
    const V rest = load<V>(dy + i) * load<V>(weight + c) - offset[row] -
                   rows.template standardised<V>(row, i) * slope[row];
    store(dx + i, rest * rows.inverse_deviation[row]);
  }
};

/// The gradients of the weight and the bias, down each channel.
template <class X, class Y>
struct LayerNormAffineGradient {
  static constexpr const char* name = CONVOY_NAME_FOR_NORM(X, Y, "layer_norm_affine_gradient");
  static constexpr Direction direction = Direction::down_columns;
  using State = Sums<2>;
  using Stored = Y;
  NormedRows<X> rows;
  const Y* dy;
  float* dweight;
  float* dbias;  ///< It may be null.

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(rows.x, dy); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    Partial<V, State> sums{};
    CONVOY_FOUR_AT_A_TIME
    for (int32_t i = 0; i < run.count; ++i) {
      const V gradient = load<V>(dy + run[i]);
      sums[0] += gradient;
      sums[1] += gradient * rows.template standardised<V>(run.row + i, run[i]);
    }
    return sums;
  }

  template <class V>
  CONVOY_KERNEL void finish(int64_t c, const Partial<V, State>& total) const {
    if (dbias != nullptr) store(dbias + c, total[0]);
    store(dweight + c, total[1]);
  }
};

template <template <class, class> class... Kernels>
using ForEachNormStorage =
    KernelList<Kernels<float, float>..., Kernels<Bf16, Bf16>..., Kernels<Fp16, Fp16>...,
               Kernels<float, Bf16>..., Kernels<float, Fp16>...>;

using LayerNormKernels = ForEachNormStorage<LayerNorm, LayerNormGradient, LayerNormAffineGradient>;

}  // namespace convoy::kernels
