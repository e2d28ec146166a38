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

/// Lowers that bound, at the price of more page faults. Images of all sizes would otherwise leave
/// holes of several times the largest.
inline void keep_heap_small() {
  mallopt(M_MMAP_THRESHOLD, 64 << 10);
  mallopt(M_TRIM_THRESHOLD, 1 << 20);
}

}  // namespace convoy
