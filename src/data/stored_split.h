#pragma once

#include <deque>

#include "named_array.h"

namespace convoy {

/// One split of one file. This class has its named arrays, and looks after the storage of all its
/// arrays. Split adds the images and what goes with them. Any thread may read, and takes its
/// buffers from ReadScratch. Failures throw InputError.
class StoredSplit {
 public:
  /// Opens a split of either kind. The dataset's `shards` divide the memory for labels and for
  /// chunks' addresses among them.
  static std::unique_ptr<StoredSplit> open(const DatasetLocation& location, int64_t shards = 1);

  /// It has no arrays yet.
  explicit StoredSplit(h5::File file) : file_(std::move(file)) {}
  virtual ~StoredSplit() = default;

  const DatasetInfo& info() const { return info_; }
  Concurrency concurrency() const { return concurrency_; }

  /// Closes the file in HDF5, which holds much memory for it, if all arrays can be read without the
  /// library. Then require_written() must not be called. See h5::Array::leave_library().
  void leave_library(bool keeps_descriptors);
  /// The same for a caller that has had all arrays leave the library.
  void close_file() { file_.reset(); }
  bool is_open_in_library() const { return file_.has_value(); }

  /// Once it has left the library, this part of info().reading_bytes holds decoded rows.
  int64_t slab_bytes();
  /// Gives that up for the slabs of a like shard, and returns by how much those grow.
  int64_t share_slabs_with(StoredSplit& other);

  /// Every shard of a dataset has the same names, and many may be open at once.
  void drop_class_names() { info_.classes = std::vector<std::string>(); }

  /// These pass the call on to the HDF5 arrays.
  virtual void stop_reading_ahead();
  virtual void drop_cached_pages();

  /// Throws if a part of an array was never written.
  virtual void require_written() const;

  /// As Dataset::read(). Labels and a mask's classes must be below `limit`.
  virtual void read(Range rows, RowBuffer& out, int64_t first, int64_t limit);

  /// As Dataset::read_scattered().
  virtual bool read_scattered(Range /*rows*/, RowBuffer& /*out*/,
                              std::span<const int64_t> /*places*/, int64_t /*limit*/) {
    return false;
  }

 protected:
  /// Opens these arrays of the `split`, in the order of their names. They must have info().rows
  /// rows, unless that is still 0.
  void add_named_arrays(const std::string& split, std::vector<std::string> names,
                        const RowContent& content, int64_t shards);
  virtual std::vector<h5::Array*> stored_arrays();

  std::optional<h5::File> file_;
  DatasetInfo info_;
  Concurrency concurrency_ = Concurrency::across_reads;

 private:
  /// Where there are no images, the largest array decides how rows are fetched.
  void describe_arrays_alone();

  std::deque<NamedArray> named_;
};

}  // namespace convoy
