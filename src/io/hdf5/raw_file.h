#pragma once

#include <sys/types.h>

#include <atomic>

#include "convoy/io/hdf5/h5.h"

namespace convoy::h5 {

/// The bytes of the file that holds an array, read without the library. Any thread may read.
class RawFile {
 public:
  /// It borrows the library's `descriptor`. Errors name `place`, from which a link may have led to
  /// the file at `path`.
  RawFile(Place place, Path path, int descriptor)
      : place_(std::move(place)), path_(std::move(path)), descriptor_(descriptor) {}
  ~RawFile();
  RawFile(const RawFile&) = delete;
  RawFile& operator=(const RawFile&) = delete;

  const Place& place() const { return place_; }
  int64_t bytes() const;

  /// Makes it outlast the library's descriptor: with a copy of that, or else by opening the file
  /// for each read.
  void leave_library(bool keeps_descriptor);

  void read(int64_t offset, std::span<std::byte> out) const;

  /// Reads consecutive pieces of `bytes` to a place each. There may be up to IOV_MAX.
  void read_scattered(int64_t offset, int64_t bytes, std::span<std::byte* const> places) const;

  /// These are advice to the kernel's page cache. An empty range is the whole file.
  void stop_reading_ahead();
  void expect_reads(Range range) const;
  void drop_cached_pages(Range range) const;

 private:
  class Opened;

  Place place_;
  Path path_;
  int descriptor_;  // It is -1 where each read opens the file.
  bool owns_descriptor_ = false;
  ino_t inode_ = 0;  // It tells whether the name still leads to the same file.
  std::atomic<bool> reads_ahead_ = true;
};

}  // namespace convoy::h5
