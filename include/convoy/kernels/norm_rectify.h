// Batch norm and a ReLU or leaky ReLU in one pass over x[row, channel]. The gradient tells from x
// where the rectifier was open, and so never reads y.
#pragma once

#include "convoy/kernels/activation.h"
#include "convoy/kernels/reduce.h"

namespace convoy::kernels {

struct RectifiedNorm {
  const float* mean;
  const float* scale;
  const float* bias;
  float leak;  ///< The slope below zero.

  template <class V>
  CONVOY_KERNEL V normalised(V deviation, int64_t c) const {
    return deviation * load<V>(scale + c) + load<V>(bias + c);
  }

  template <class V>
  CONVOY_KERNEL V rectified(V value) const {
    return leak == 0 ? Relu<float>().apply(value) : LeakyRelu<float>{leak}.apply(value);
  }

  /// Of the normalised value.
  template <class V>
  CONVOY_KERNEL V gradient(V deviation, V dy, int64_t c) const {
    return select(normalised(deviation, c) > 0.0F, dy, leak == 0 ? V{} : dy * leak);
  }
};

template <class T>
struct NormRectify {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "norm_rectify");
  RectifiedNorm norm;
  const T* x;
  const T* shortcut;  ///< May be null.
  T* y;
  int64_t channels;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t i = row * channels + c;
    const V value = norm.normalised(load<V>(x + i) - load<V>(norm.mean + c), c);
    store(y + i, norm.rectified(shortcut != nullptr ? value + load<V>(shortcut + i) : value));
  }
};

/// NormGradientTerms, behind the rectifier.
template <class T>
struct RectifiedNormTerms {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "sum_rectified_norm_terms");
  static constexpr int count = 2;
  RectifiedNorm norm;
  const T* x;
  const T* dy;

  template <class V>
  CONVOY_KERNEL void add_to(V* sums, int64_t element, int64_t c) const {
    const V deviation = load<V>(x + element) - load<V>(norm.mean + c);
    const V gradient = norm.gradient(deviation, load<V>(dy + element), c);
    sums[0] += gradient;
    sums[1] += gradient * deviation;
  }
};

template <class T>
struct NormRectifyGradient {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "norm_rectify_gradient");
  RectifiedNorm norm;
  const T* x;
  const T* dy;
  const float* offset;
  const float* slope;
  T* dx;
  int64_t channels;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t i = row * channels + c;
    const V deviation = load<V>(x + i) - load<V>(norm.mean + c);
    const V gradient = norm.gradient(deviation, load<V>(dy + i), c);
    store(dx + i, (gradient - load<V>(offset + c) - deviation * load<V>(slope + c)) *
                      load<V>(norm.scale + c));
  }
};

template <class T>
using SumRectifiedNormTerms = SumChunks<RectifiedNormTerms<T>>;

using NormRectifyKernels = ForEachStorage<NormRectify, SumRectifiedNormTerms, NormRectifyGradient>;

}  // namespace convoy::kernels
