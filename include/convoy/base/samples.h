// What a dataset's rows hold goes by the axes of one row, which has its channels last: F features,
// a signal of L x C, an image of H x W x C, or a volume of D x H x W x C.
#pragma once

#include "convoy/base/shape.h"
#include "convoy/base/text.h"

namespace convoy {

inline bool is_features(const Shape& sample) {
  return sample.size() == 1;
}

inline bool is_signal(const Shape& sample) {
  return sample.size() == 2;
}

/// Features and signals are numbers in their own units, as float32, and never pixels.
inline bool is_features_or_signal(const Shape& sample) {
  return is_features(sample) || is_signal(sample);
}

/// For messages: "rows of 12 features", "signals of 1000x3" or "images of 28x28x1".
inline std::string describe_samples(const Shape& sample) {
  if (is_features(sample)) return fmt::format("rows of {}", count_of(sample[0], "feature"));
  const char* kind = is_signal(sample) ? "signals" : sample.size() == 3 ? "images" : "volumes";
  return fmt::format("{} of {}", kind, format_shape(sample));
}

}  // namespace convoy
