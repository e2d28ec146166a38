// What an array's chunks cost to read.
#pragma once

#include "h5.h"

namespace convoy {

/// How many rows along `axis` are fetched together, whichever of them is asked for.
int64_t rows_fetched_together(const h5::Array& array, size_t axis);

/// Before compression. 0 for an array without chunks.
int64_t chunk_bytes(const h5::Array& array);

/// The size of HDF5's cache for the array.
int64_t chunk_cache_bytes(const h5::Array& array);

/// The most that HDF5 keeps between reads: cached chunks, and their index.
int64_t reading_bytes(const h5::Array& array);

/// And during one, to convert values and to pass a chunk through its filters.
int64_t decoding_bytes(const h5::Array& array);

}  // namespace convoy
