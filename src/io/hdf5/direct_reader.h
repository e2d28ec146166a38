#pragma once

#include "chunk_reader.h"
#include "conversion.h"

namespace convoy::h5 {

/// Reads an array's rows along its first axis, and holds no lock of the library while it waits or
/// decodes. Any thread may call it.
class DirectReader {
 public:
  /// The values lie in `chunks`, or if that is null, together from `offset` on. `type` is a copy
  /// of the array's stored type, and the file must outlive this.
  DirectReader(const Array& array, const RawFile& file, int64_t offset,
               std::unique_ptr<ChunkReader> chunks, Handle type);

  /// Converts the values to `type`, or without one to double.
  void read(Range rows, std::optional<DType> type, std::byte* out);

  /// The same for a region of the array, which has that `shape`. Chunks must not need the library.
  void read(const Shape& shape, const Region& region, std::optional<DType> type,
            std::byte* out) const;

  const ChunkReader* chunks() const { return chunks_.get(); }

  /// Whether a slab is so large that threads must share it, and so read in turn.
  bool has_large_slabs() const { return has_large_slabs_; }

  /// From now on it keeps its slab in the memory of `other`'s, where each displaces the other.
  /// Returns by how much that memory grows. Neither may be reading, and both must live equally
  /// long.
  int64_t share_slab_with(DirectReader& other);
  int64_t slab_bytes() const { return chunk_rows_ > 1 ? slab_rows_ * row_bytes_ : 0; }

  /// What it keeps between reads, and what a read as `type` takes of ReadScratch.
  int64_t kept_bytes() const;
  int64_t scratch_bytes(std::optional<DType> type) const;

 private:
  /// The decoded rows that were wanted last.
  struct Slab {
    std::mutex mutex;
    const DirectReader* reader = nullptr;
    Range rows;
    int64_t bytes = 0;
    std::unique_ptr<std::byte[]> values;  ///< The first read that needs them allocates them.
  };

  bool is_stored_as(std::optional<DType> type) const { return type && type == native_type_; }

  /// The rows that are decoded and kept together with `row`.
  Range slab_at(int64_t row) const;

  void read_stored(Range rows, std::byte* out) const;
  void read_converted(Range rows, std::optional<DType> type, std::byte* out) const;
  void read_from_slab(Range rows, std::optional<DType> type, std::byte* out);
  void convert(const std::byte* stored, int64_t values, std::optional<DType> type,
               std::byte* out) const;

  const RawFile& file_;
  int64_t offset_;
  std::unique_ptr<ChunkReader> chunks_;
  Handle type_;
  std::optional<DType> native_type_;  // The stored type, if it is one of convoy's.
  Converter converter_;
  int64_t rows_;
  int64_t value_bytes_;
  int64_t row_values_;
  int64_t row_bytes_;
  int64_t chunk_rows_;  // So many rows are decoded together,
  int64_t slab_rows_;   // and so many of those are kept.
  bool has_large_slabs_;
  int64_t converted_rows_;  // So many rows pass through scratch memory at a time.

  std::shared_ptr<Slab> slab_ = std::make_shared<Slab>();
};

}  // namespace convoy::h5
