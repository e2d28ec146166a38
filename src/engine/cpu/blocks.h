// Small helpers for cutting products into blocks.
#pragma once

#include <algorithm>

#include "convoy/device/command.h"

namespace convoy::cpu {

inline Range block_of(int64_t index, int64_t size, int64_t end) {
  return {index * size, std::min((index + 1) * size, end)};
}

/// The size of the fewest equal blocks of at most `most`, rounded up to a multiple.
inline int64_t even_block(int64_t count, int64_t most, int64_t multiple) {
  return round_up(ceil_div(count, ceil_div(count, most)), multiple);
}

}  // namespace convoy::cpu
