// The cases in one split of one file. Failures throw InputError.
#pragma once

#include <atomic>

#include "stored_summaries.h"

namespace convoy {

/// Any thread may read, and takes its buffers from ReadScratch.
class CaseShard {
 public:
  /// The dataset has `shards` of them, which divide some memory among them.
  static std::unique_ptr<CaseShard> open(const DatasetLocation& location, int64_t shards);
  virtual ~CaseShard() = default;

  /// As Cases has them. A mask's classes must be below `limit`.
  virtual void read_image(int64_t index, const Box& box, std::byte* out) = 0;
  virtual void read_extra(int64_t index, const Box& box, int64_t limit, std::byte* out) = 0;
  virtual ReadCost cost_of(const Extents& size) const = 0;
  virtual Extents grain() const = 0;

  /// Throws if a part of an array was never written. It must not have left the library.
  virtual void require_written() const = 0;

  /// Closes the file in HDF5, which holds much memory for it, if all arrays can be read without the
  /// library. Returns whether it did.
  bool leave_library(bool keeps_descriptors);

  void stop_reading_ahead() const;
  void drop_cached_pages() const;

  DatasetInfo info;  ///< Its name, files, classes, and what it keeps in memory.
  CaseFormat format;
  std::vector<Case> cases;
  Extents largest{};  ///< No case exceeds it along any axis.
  /// Null unless the file has summaries, and they hold for what the location asks for.
  std::unique_ptr<StoredSummaries> summaries;
  std::atomic<int64_t> undropped_bytes = 0;  ///< So much was read since drop_cached_pages().

 protected:
  /// Closes the handle of the file itself.
  virtual void close_file() = 0;

  /// The images, and then the extras if there are any.
  std::vector<h5::Array*> arrays_;
};

/// These leave the cases' names and spacings, `largest` and `summaries` to CaseShard::open().
std::unique_ptr<CaseShard> open_tiled_shard(const DatasetLocation& location, int64_t shards);
std::unique_ptr<CaseShard> open_row_shard(const DatasetLocation& location, int64_t shards);

/// The array `names` in a split's group, if it has a text for each of `rows`. Else there are none.
std::vector<std::string> names_in(const h5::Group& split, int64_t rows);

/// The group in which the images with that path lie.
h5::Group group_of_images(const h5::File& file, const std::string& images);

}  // namespace convoy
