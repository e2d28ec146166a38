#pragma once

#include <cstdint>

namespace convoy {

/// Larger allocations go back to the system when freed. Smaller ones may stay, and leave holes.
constexpr int64_t largest_heap_block_bytes = 8 << 20;

}  // namespace convoy
