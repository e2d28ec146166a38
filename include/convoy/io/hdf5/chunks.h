// What an array's chunks cost to read.
#pragma once

#include "convoy/io/hdf5/h5.h"

namespace convoy {

/// How many rows along `axis` are fetched together, whichever of them is asked for.
int64_t rows_fetched_together(const h5::Array& array, size_t axis);

/// Before compression. 0 for an array without chunks.
int64_t chunk_bytes(const h5::Array& array);

/// A slab, which is all the chunks that hold some row, counts as small up to this size.
constexpr int64_t most_small_slab_bytes = 1 << 20;

/// How many decoded rows along `axis` the array keeps itself: those of one chunk, or as many as fit
/// 512 MiB. 0 where a chunk's rows are so few that HDF5's cache serves.
int64_t slab_rows(const h5::Array& array, size_t axis);
int64_t slab_bytes(const h5::Array& array, size_t axis);

/// A slab's values pass through a buffer of this size on their way to another type.
constexpr int64_t slab_conversion_bytes = 64 << 10;

/// The size of HDF5's cache for the array.
int64_t chunk_cache_bytes(const h5::Array& array);

/// The most that is kept between reads along `axis`: the slab, cached chunks, and their index.
int64_t reading_bytes(const h5::Array& array, size_t axis = 0);

/// What an array holds that is read by regions: what is kept between reads, and the library's
/// buffers for one read.
int64_t region_reading_bytes(const h5::Array& array);

/// What the library holds as well during a read, to convert values and to pass a chunk through its
/// filters. It serves one read at a time.
int64_t decoding_bytes(const h5::Array& array);

/// What each read of an array that is read directly takes of ReadScratch instead, if it asks for
/// `type`, or without one for double.
int64_t scratch_bytes(const h5::Array& array, std::optional<DType> type);

}  // namespace convoy
