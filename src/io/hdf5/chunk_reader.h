#pragma once

#include "chunk_index.h"
#include "filters.h"
#include "region.h"

namespace convoy::h5 {

/// Reads and decodes an array's chunks outside the library. Neighbours in the file come in one
/// read. Any thread may call it.
class ChunkReader {
 public:
  /// Returns null where only the library can decode the chunks. The file must outlive it, and so
  /// must the `array` if needs_library().
  static std::unique_ptr<ChunkReader> open(const RawFile& file, const Handle& array,
                                           const Shape& shape, const Storage& storage,
                                           int64_t most_kept_addresses);

  /// Whether the library must fetch the stored chunks, one at a time, since their index is not a
  /// ChunkIndex. Decoding them still takes no lock.
  bool needs_library() const { return !index_; }
  ChunkIndex* index() const { return index_.get(); }

  /// Reads whole rows in the stored type. What was never written is the array's fill value.
  void read(Range rows, std::byte* out) const;

  /// The same with for_each_in_parallel(), for rows that lie in many chunks.
  void read_in_parallel(Range rows, std::byte* out) const;

  /// Reads a region in the stored type, which it can do unless it needs_library().
  void read(const Region& region, std::byte* out) const;

  /// What a read takes of ReadScratch.
  int64_t scratch_bytes() const { return stored_buffer_bytes_ + filters_.scratch_bytes(); }

 private:
  /// The rows that a call wants, and where the first of them goes.
  struct Wanted {
    Range rows;
    std::byte* out;
  };

  ChunkReader(const RawFile& file, const Shape& shape, const Storage& storage,
              FilterPipeline filters);

  Range chunks_of(Range rows) const;
  void read_chunks(Range numbers, Wanted wanted) const;

  /// Reads as many of the chunks as lie together in the file, and returns how many that were.
  int64_t read_neighbours(Range numbers, Wanted wanted) const;
  void fetch_through_library(int64_t number, Wanted wanted) const;
  /// The caller holds the library's lock.
  void decode_in_library(int64_t number, Wanted wanted) const;

  /// Reads what `copy` takes from one chunk.
  void read_part(int64_t number, RegionCopy copy, std::byte* out) const;

  /// Throws if the chunk's size shows damage.
  StoredChunk find_sound(int64_t number) const;
  /// Of a chunk that is read in place, it gives only the part with the wanted rows.
  StoredChunk locate(int64_t number, Range rows) const;
  Range rows_in(int64_t number, Range rows) const;
  void decode(int64_t number, std::span<const std::byte> stored, uint32_t skipped_filters,
              Wanted wanted) const;

  /// Copies a decoded chunk's part of the wanted rows. Null stands for a chunk of the fill value.
  void place(int64_t number, const std::byte* values, Wanted wanted) const;

  const RawFile& file_;
  ChunkGrid grid_;
  FilterPipeline filters_;
  int64_t value_bytes_;
  int64_t row_bytes_;
  int64_t chunk_bytes_;
  bool is_filtered_;
  bool reads_in_place_;  // The chunks are plain and hold whole rows, so any part can be read.
  int64_t stored_buffer_bytes_;
  std::vector<std::byte> fill_value_;
  std::unique_ptr<ChunkIndex> index_;
  int64_t array_id_ = -1;
};

}  // namespace convoy::h5
