// Copying a box of values between two arrays that are laid out differently.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace convoy {

/// One axis of a box of values that is copied. The steps are in bytes.
struct BoxAxis {
  int64_t count = 1;
  int64_t from_step = 0;
  int64_t to_step = 0;
};

/// Copies a piece of `bytes` for each position along the axes, of which the outermost comes first.
void copy_box(std::span<const BoxAxis> axes, int64_t bytes, const std::byte* from, std::byte* to);

}  // namespace convoy
