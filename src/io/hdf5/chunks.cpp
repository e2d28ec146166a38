#include "convoy/io/hdf5/chunks.h"

#include <algorithm>

#include "convoy/base/heap.h"
#include "direct_reader.h"

namespace convoy {
namespace {

constexpr int64_t max_chunk_cache_bytes = 32 << 20;
constexpr int64_t most_slab_bytes = 512 << 20;

int64_t bytes_of(const h5::Array& array, const Shape& shape) {
  return checked_mul(element_count(shape), array.storage().value_bytes);
}

int64_t stored_row_bytes(const h5::Array& array, size_t axis) {
  return bytes_of(array, array.shape()) / std::max<int64_t>(array.shape()[axis], 1);
}

bool chunks_hold_whole_rows(const h5::Array& array) {
  const Shape& chunk = array.storage().chunk;
  return std::equal(chunk.begin() + 1, chunk.end(), array.shape().begin() + 1);
}

/// Plain chunks of whole rows are read in place. Any other chunk must be read whole.
bool reads_whole_chunks(const h5::Array& array) {
  if (array.storage().chunk.empty()) return false;
  return array.storage().is_filtered || !chunks_hold_whole_rows(array);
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

int64_t slab_rows(const h5::Array& array, size_t axis) {
  if (array.storage().chunk.empty() || array.shape().size() < 2) return 0;
  const int64_t rows = rows_fetched_together(array, axis);
  const int64_t row_bytes = stored_row_bytes(array, axis);
  if (rows < 2 || rows * row_bytes <= most_small_slab_bytes || !array.holds_numbers()) return 0;
  const int64_t parts = ceil_div(rows, std::max<int64_t>(most_slab_bytes / row_bytes, 1));
  return ceil_div(rows, parts);
}

int64_t slab_bytes(const h5::Array& array, size_t axis) {
  const int64_t rows = slab_rows(array, axis);
  return rows == 0 ? 0 : rows * stored_row_bytes(array, axis);
}

/// Room for the chunks that two rows touch, since a read may go on where the last one ended.
int64_t chunk_cache_bytes(const h5::Array& array) {
  if (!reads_whole_chunks(array)) return 0;
  // HDF5 reads a plain chunk that its cache cannot hold piece by piece, however small the pieces.
  if (slab_rows(array, 0) > 0) return array.storage().is_filtered ? 0 : chunk_bytes(array);
  Shape slab = array.storage().chunk;
  for (size_t axis = 1; axis < slab.size(); ++axis) {
    slab[axis] = round_up(array.shape()[axis], slab[axis]);
  }
  // A chunk of one row is decoded once even without a cache.
  const int64_t least = slab[0] > 1 ? chunk_bytes(array) : 0;
  return std::max(2 * std::min(bytes_of(array, slab), max_chunk_cache_bytes / 2), least);
}

int64_t reading_bytes(const h5::Array& array, size_t axis) {
  constexpr int64_t index_bytes_per_chunk = 512;
  constexpr int64_t most_index_bytes = 24 << 20;
  const int64_t chunk = chunk_bytes(array);
  if (chunk == 0) return 0;
  const int64_t chunks = ceil_div(bytes_of(array, array.shape()), chunk);
  const int64_t library_index = std::min(chunks * index_bytes_per_chunk, most_index_bytes);
  if (const h5::DirectReader* direct = array.direct_reader()) {
    return direct->kept_bytes() + (array.needs_library() ? library_index : 0);
  }
  const int64_t cached = std::min(chunk_cache_bytes(array) / chunk, chunks) * chunk;
  const int64_t holes = cached > 0 && chunk < largest_heap_block_bytes ? cached / 2 + chunk : 0;
  const int64_t slab = slab_bytes(array, axis);
  return library_index + cached + holes + (slab > 0 ? slab + slab_conversion_bytes : 0);
}

int64_t region_reading_bytes(const h5::Array& array) {
  const h5::DirectReader* direct = array.direct_reader();
  const int64_t slab = direct != nullptr ? direct->slab_bytes() : slab_bytes(array, 0);
  const int64_t kept = reading_bytes(array) - slab;
  if (direct == nullptr || !array.needs_library()) return kept + decoding_bytes(array);
  // The library decodes these chunks for a region, though not for rows.
  return kept + chunk_cache_bytes(array) + 2 * chunk_bytes(array);
}

int64_t scratch_bytes(const h5::Array& array, std::optional<DType> type) {
  const h5::DirectReader* direct = array.direct_reader();
  return direct != nullptr ? direct->scratch_bytes(type) : 0;
}

int64_t decoding_bytes(const h5::Array& array) {
  if (array.direct_reader() != nullptr) return 0;
  constexpr int64_t conversion_bytes = 1 << 20;
  // A filter has an input and an output.
  return std::min(bytes_of(array, array.shape()), conversion_bytes) +
         (reads_whole_chunks(array) ? 2 * chunk_bytes(array) : 0);
}

}  // namespace convoy
