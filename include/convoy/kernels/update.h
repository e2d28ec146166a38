// How variables other than parameters move once a step. For parameters, see optimizer.h.
#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/step_inputs.h"

namespace convoy::kernels {

/// value = keep * value + take * total. With keep = 0 the old value is not read.
struct Blend {
  static constexpr const char* name = "blend";
  float* value;
  const float* total;
  float keep;
  float take;
  const UpdateScalars* scalars;  ///< Null for what moves in a skipped step too.

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    if (scalars != nullptr && scalars->is_skipped != 0) return;
    const V kept = keep == 0 ? V{} : load<V>(value + i) * keep;
    store(value + i, kept + load<V>(total + i) * take);
  }
};

/// An exponential moving average, which starts as a copy.
struct Average {
  static constexpr const char* name = "average";
  float* average;
  const float* value;
  const UpdateScalars* scalars;
  float take;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    if (scalars->is_skipped != 0) return;
    const V old = load<V>(average + i);
    const V now = load<V>(value + i);
    const float share = scalars->least_average_take > take ? scalars->least_average_take : take;
    store(average + i, scalars->is_first_step != 0 ? now : old + (now - old) * share);
  }
};

/// Divides the gradient scale, or sets it to 0 for a batch that weighs nothing. One index.
struct DivideGradients {
  static constexpr const char* name = "divide_gradients";
  const float* divisor;
  UpdateScalars* scalars;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t /*column*/) const {
    scalars->gradient_scale = *divisor > 0 ? scalars->gradient_scale / *divisor : 0;
  }
};

using UpdateKernels = KernelList<Blend, Average, DivideGradients>;

}  // namespace convoy::kernels
