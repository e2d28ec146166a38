#include "chunks.h"

#include <algorithm>

#include "convoy/base/heap.h"

namespace convoy {
namespace {

constexpr int64_t max_chunk_cache_bytes = 32 << 20;

int64_t bytes_of(const h5::Array& array, const Shape& shape) {
  return checked_mul(element_count(shape), array.storage().value_bytes);
}

/// Plain chunks of whole rows are read in place. Any other chunk must be read whole.
bool reads_whole_chunks(const h5::Array& array) {
  const Shape& chunk = array.storage().chunk;
  if (chunk.empty()) return false;
  return array.storage().is_filtered ||
         !std::equal(chunk.begin() + 1, chunk.end(), array.shape().begin() + 1);
}

}  // namespace

int64_t rows_fetched_together(const h5::Array& array, size_t axis) {
  const Shape& chunk = array.storage().chunk;
  if (axis == 0 && !reads_whole_chunks(array)) return 1;
  return chunk.empty() ? array.shape()[axis] : std::min(chunk[axis], array.shape()[axis]);
}

int64_t chunk_bytes(const h5::Array& array) {
  return array.storage().chunk.empty() ? 0 : bytes_of(array, array.storage().chunk);
}

/// Room for the chunks that two rows touch, since a read may go on where the last one ended.
int64_t chunk_cache_bytes(const h5::Array& array) {
  if (!reads_whole_chunks(array)) return 0;
  Shape slab = array.storage().chunk;
  for (size_t axis = 1; axis < slab.size(); ++axis) {
    slab[axis] = round_up(array.shape()[axis], slab[axis]);
  }
  return 2 * std::min(bytes_of(array, slab), max_chunk_cache_bytes / 2);
}

int64_t reading_bytes(const h5::Array& array) {
  constexpr int64_t index_bytes_per_chunk = 512;
  constexpr int64_t most_index_bytes = 24 << 20;
  const int64_t chunk = chunk_bytes(array);
  if (chunk == 0) return 0;
  const int64_t chunks = ceil_div(bytes_of(array, array.shape()), chunk);
  const int64_t cached = std::min(chunk_cache_bytes(array) / chunk, chunks) * chunk;
  const int64_t holes = cached > 0 && chunk < largest_heap_block_bytes ? cached / 2 + chunk : 0;
  return std::min(chunks * index_bytes_per_chunk, most_index_bytes) + cached + holes;
}

int64_t decoding_bytes(const h5::Array& array) {
  constexpr int64_t conversion_bytes = 1 << 20;
  // A filter has an input and an output.
  return std::min(bytes_of(array, array.shape()), conversion_bytes) +
         (reads_whole_chunks(array) ? 2 * chunk_bytes(array) : 0);
}

}  // namespace convoy
