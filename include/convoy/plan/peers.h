#pragma once

#include <cstdint>
#include <vector>

namespace convoy {

/// The ranks that `rank` exchanges with in any plan for so many micro-batches, whatever its
/// savings.
std::vector<int> exchange_peers(int rank, int ranks, int64_t slot_count);

}  // namespace convoy
