// Batch norm over x[row, channel]. Each direction is a reduction and then a pointwise pass. For
// instance norm the reductions go over x[sample, row, channel], and c counts [sample, channel].
#pragma once

#include "convoy/kernels/sums.h"

namespace convoy::kernels {

/// y = (x - mean) * scale + bias, with one of each for a channel.
struct Affine {
  const float* mean;
  const float* scale;  ///< weight / sqrt(variance + eps).
  const float* bias;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(mean, scale, bias); }

  template <class V>
  CONVOY_KERNEL V deviation(V x, int64_t c) const {
    return x - load<V>(mean + c);
  }

  template <class V>
  CONVOY_KERNEL V from_deviation(V deviation, int64_t c) const {
    return deviation * load<V>(scale + c) + load<V>(bias + c);
  }

  template <class V>
  CONVOY_KERNEL V operator()(V x, int64_t c) const {
    return from_deviation(deviation(x, c), c);
  }
};

/// Affine's scale, from a variance that is given.
struct NormScale {
  static constexpr const char* name = "norm_scale";
  const float* weight;
  float eps;
  float* scale;
  const float* variance;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t c) const {
    store(scale + c, load<V>(weight + c) / square_root(load<V>(variance + c) + eps));
  }
};

template <class T>
struct NormStatistics {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "norm_statistics");
  static constexpr Direction direction = Direction::down_columns;
  using State = Moments;
  using Stored = T;
  const T* x;
  const float* weight;
  float eps;
  float* mean;
  float* variance;
  float* scale;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    return Moments::of<V>(x, run);
  }

  template <class V>
  CONVOY_KERNEL void finish(int64_t c, const Partial<V, State>& total) const {
    store(mean + c, total[Moments::mean]);
    store(variance + c, Moments::variance(total));
    NormScale{weight, eps, scale, variance}.run<V>(0, c);
  }
};

template <class T>
struct Normalize {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "normalize");
  Affine norm;
  const T* x;
  T* result;
  int64_t channels;

  CONVOY_KERNEL bool is_aligned() const { return norm.is_aligned() && all_aligned(x, result); }

  template <class V>
  CONVOY_KERNEL V value(int64_t i, int64_t c) const {
    return norm(load<V>(x + i), c);
  }
};

/// Where the sums of a norm's dy, and of dy * (x - mean), go: to its parameters' gradients, and to
/// the factors of InputGradient.
struct GradientFactors {
  const float* variance;
  float eps;
  float rows;
  float* dweight;
  float* dbias;
  float* offset;
  float* slope;

  template <class V>
  CONVOY_KERNEL void write(int64_t c, V sum, V covariance) const {
    const V spread = load<V>(variance + c) + eps;
    store(dweight + c, covariance / square_root(spread));
    store(dbias + c, sum);
    store(offset + c, sum / rows);
    store(slope + c, covariance / (spread * rows));
  }
};

/// The reducer of those sums. Terms has a `name` and is_aligned(), and its at<V>(i, c) gives an
/// element's dy and x - mean.
template <class Terms>
struct NormGradientSums {
  static constexpr const char* name = Terms::name;
  static constexpr Direction direction = Direction::down_columns;
  using State = Sums<2>;
  using Stored = typename Terms::Stored;
  Terms terms;
  GradientFactors factors;

  CONVOY_KERNEL bool is_aligned() const { return terms.is_aligned(); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    const int64_t c = run.outer * run.stride + run.column;
    Partial<V, State> sums{};
    // With two tensors or more, a GPU has enough loads in flight without unrolling.
    CONVOY_ROLLED
    for (int64_t i = run.element; i != run[run.count]; i += run.stride) {
      const auto [gradient, deviation] = terms.template at<V>(i, c);
      sums[0] += gradient;
      sums[1] += gradient * deviation;
    }
    return sums;
  }

  template <class V>
  CONVOY_KERNEL void finish(int64_t c, const Partial<V, State>& total) const {
    factors.write(c, total[0], total[1]);
  }
};

template <class V>
struct GradientAndDeviation {
  V gradient;
  V deviation;
};

template <class T>
struct NormTerms {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "norm_gradient_sums");
  static constexpr const char* gradient_name = CONVOY_NAME_FOR(T, "norm_gradient");
  using Stored = T;
  const T* x;
  const float* mean;
  const T* dy;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, mean, dy); }

  template <class V>
  CONVOY_KERNEL GradientAndDeviation<V> at(int64_t i, int64_t c) const {
    return {load<V>(dy + i), load<V>(x + i) - load<V>(mean + c)};
  }
};

/// dx = (dy - offset - (x - mean) * slope) * scale, with one of each factor for a channel.
struct InputGradient {
  const float* offset;
  const float* slope;
  const float* scale;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(offset, slope, scale); }

  template <class V>
  CONVOY_KERNEL V operator()(const GradientAndDeviation<V>& term, int64_t c) const {
    return (term.gradient - load<V>(offset + c) - term.deviation * load<V>(slope + c)) *
           load<V>(scale + c);
  }
};

/// The pass that follows NormGradientSums of the same Terms, which name it as `gradient_name`.
template <class Terms>
struct NormGradient {
  static constexpr const char* name = Terms::gradient_name;
  Terms terms;
  InputGradient dx;
  typename Terms::Stored* result;
  int64_t channels;

  CONVOY_KERNEL bool is_aligned() const {
    return terms.is_aligned() && dx.is_aligned() && all_aligned(result);
  }

  template <class V>
  CONVOY_KERNEL V value(int64_t i, int64_t c) const {
    return dx(terms.template at<V>(i, c), c);
  }
};

template <class T>
using PlainNormSums = NormGradientSums<NormTerms<T>>;
template <class T>
using PlainNormGradient = NormGradient<NormTerms<T>>;

using BatchNormKernels =
    decltype(ForEachStorage<NormStatistics, Normalize, PlainNormSums, PlainNormGradient>() +
             KernelList<NormScale>());

}  // namespace convoy::kernels
