// What the readers of an array's regions share.
#pragma once

#include "convoy/io/box_copy.h"
#include "raw_file.h"

namespace convoy::h5 {

/// How the values that two regions have in common get from the first one's array to the second's.
struct RegionCopy {
  /// Both regions have `rank` axes, and they overlap. Each lies densely in its own array.
  RegionCopy(const Region& from, const Region& to, size_t rank, int64_t value_bytes);

  std::array<BoxAxis, most_region_axes> axes;  ///< Those beyond the rank have the count 1.
  int64_t from_offset = 0;                     ///< The offsets are in bytes.
  int64_t to_offset = 0;
};

/// Reads a box of the plain values that start at `offset` of the file. It fetches the gaps between
/// the box's lines only while that is cheaper than more reads.
void read_plain_box(const RawFile& file, int64_t offset, std::span<const BoxAxis> axes,
                    int64_t value_bytes, std::byte* to);

}  // namespace convoy::h5
