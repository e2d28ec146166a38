// Vectors of elements that lie apart. With these a kernel fills its lanes with the positions of a
// channels-last tensor, where the channels are too few to fill them.
#pragma once

#include "convoy/kernels/kernel.h"

namespace convoy::kernels {

/// Returns first[0], first[stride] and so on, as floats.
template <class V, class T>
CONVOY_KERNEL V gather(const T* first, int64_t stride) {
  if constexpr (width<V> == 1) {
    return static_cast<float>(*first);
  } else {
    if constexpr (std::is_same_v<T, float>) {
      if (stride == 1) return load<V>(first);
    }
    V values{};
    for (int lane = 0; lane < width<V>; ++lane) {
      values[lane] = static_cast<float>(first[lane * stride]);
    }
    return values;
  }
}

/// Writes first[0], first[stride] and so on.
template <class V>
CONVOY_KERNEL void scatter(float* first, int64_t stride, V values) {
  if constexpr (width<V> == 1) {
    *first = values;
  } else {
    if (stride == 1) return store(first, values);
    for (int lane = 0; lane < width<V>; ++lane) first[lane * stride] = values[lane];
  }
}

}  // namespace convoy::kernels
