// Rotary positions, in Hugging Face's convention: feature i of a head pairs with feature
// i + head_size / 2.
#pragma once

#include <span>

#include "convoy/graph/op.h"

namespace convoy::ops {

/// Llama 3's way to a longer context. Waves longer than original_length / low_freq_factor are
/// stretched by `factor`, those shorter than original_length / high_freq_factor stay, and those
/// between are blended.
struct RotaryScaling {
  double factor = 1;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  int64_t original_length = 1;
};

struct RotaryOptions {
  double base = 10000;
  std::optional<RotaryScaling> scaling;
};

/// Fills table[position, head_size] with each position's cosines, and then its sines. The angles
/// are rounded to fp32 where Hugging Face rounds them, and no bit depends on the C library.
void fill_rotary_table(const RotaryOptions& options, int64_t head_size, std::span<float> table);

/// (x[sample, position, head, feature], that table, optional first position[1]) -> y. The position
/// is an int32 of 0 or more, and 0 if it is left out. Only x has a gradient.
OpPtr rotary();

}  // namespace convoy::ops
