// Batch norm over x[row, channel].
#pragma once

#include "convoy/kernels/reduce.h"

namespace convoy::kernels {

/// The variance takes a second pass, since the mean of squares cancels when the mean is large.
template <class T>
struct SquaredDeviations {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "sum_squared_deviations");
  static constexpr int count = 1;
  const T* x;
  const float* mean;

  template <class V>
  CONVOY_KERNEL void add_to(V* sums, int64_t element, int64_t c) const {
    const V deviation = load<V>(x + element) - load<V>(mean + c);
    sums[0] += deviation * deviation;
  }
};

/// scale[c] = weight[c] / sqrt(variance[c] + eps).
struct NormScale {
  static constexpr const char* name = "norm_scale";
  const float* weight;
  const float* variance;
  float eps;
  float* scale;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t c) const {
    store(scale + c, load<V>(weight + c) / square_root(load<V>(variance + c) + eps));
  }
};

template <class T>
struct Normalize {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "normalize");
  const T* x;
  const float* mean;
  const float* scale;
  const float* bias;
  T* y;
  int64_t channels;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t i = row * channels + c;
    store(y + i, (load<V>(x + i) - load<V>(mean + c)) * load<V>(scale + c) + load<V>(bias + c));
  }
};

/// The terms dy and dy * (x - mean).
template <class T>
struct NormGradientTerms {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "sum_norm_gradient_terms");
  static constexpr int count = 2;
  const T* x;
  const float* mean;
  const T* dy;

  template <class V>
  CONVOY_KERNEL void add_to(V* sums, int64_t element, int64_t c) const {
    const V gradient = load<V>(dy + element);
    sums[0] += gradient;
    sums[1] += gradient * (load<V>(x + element) - load<V>(mean + c));
  }
};

/// Turns the two sums into the weight's gradient and the per-channel factors of NormGradient.
struct NormGradientFactors {
  static constexpr const char* name = "norm_gradient_factors";
  const float* sum_dy;
  const float* sum_dy_deviation;
  const float* variance;
  float eps;
  float rows;
  float* dweight;
  float* offset;
  float* slope;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t c) const {
    const V spread = load<V>(variance + c) + eps;
    const V covariance = load<V>(sum_dy_deviation + c);
    store(dweight + c, covariance / square_root(spread));
    store(offset + c, load<V>(sum_dy + c) / rows);
    store(slope + c, covariance / (spread * rows));
  }
};

template <class T>
struct NormGradient {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "norm_gradient");
  const T* x;
  const T* dy;
  const float* mean;
  const float* scale;
  const float* offset;
  const float* slope;
  T* dx;
  int64_t channels;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t i = row * channels + c;
    const V explained = (load<V>(x + i) - load<V>(mean + c)) * load<V>(slope + c);
    store(dx + i, (load<V>(dy + i) - load<V>(offset + c) - explained) * load<V>(scale + c));
  }
};

template <class T>
using SumSquaredDeviations = SumChunks<SquaredDeviations<T>>;
template <class T>
using SumNormGradientTerms = SumChunks<NormGradientTerms<T>>;

using BatchNormKernels =
    decltype(ForEachStorage<SumSquaredDeviations, Normalize, SumNormGradientTerms, NormGradient>() +
             KernelList<NormScale, NormGradientFactors>());

}  // namespace convoy::kernels
