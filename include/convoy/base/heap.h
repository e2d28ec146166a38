#pragma once

#include <malloc.h>

#include <cstdint>

namespace convoy {

/// Larger allocations go back to the system when freed. Smaller ones may stay, and leave holes.
constexpr int64_t largest_heap_block_bytes = 8 << 20;

/// Gives those holes back too.
inline void release_free_heap() {
  malloc_trim(0);
}

}  // namespace convoy
