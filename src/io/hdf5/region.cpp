// Reading a region of an array, which is a range along each of its axes.
#include "region.h"

#include <algorithm>

#include "convoy/io/hdf5/chunks.h"
#include "convoy/io/read_pool.h"
#include "direct_reader.h"
#include "library.h"

namespace convoy::h5 {
namespace {

/// One read may fetch this much for `wanted` bytes, with the gaps between them.
int64_t most_fetched_bytes(int64_t wanted) {
  constexpr int64_t cheap_read_bytes = 16 << 10;
  return std::max(wanted * 5 / 2, cheap_read_bytes);
}

/// How many chunks a region of that size touches, on average over its places.
double touched_chunks(const Array& array, const Region& region) {
  const Shape& chunk = array.storage().chunk;
  double count = 1;
  for (size_t axis = 0; axis < chunk.size(); ++axis) {
    count *=
        std::min(1 + static_cast<double>(region.size[axis] - 1) / static_cast<double>(chunk[axis]),
                 static_cast<double>(ceil_div(array.shape()[axis], chunk[axis])));
  }
  return count;
}

/// The bytes from a box's first value to its last, and those of its values alone.
std::pair<int64_t, int64_t> spanned_and_wanted_bytes(std::span<const BoxAxis> axes,
                                                     int64_t value_bytes) {
  int64_t spanned = value_bytes;
  int64_t wanted = value_bytes;
  for (const BoxAxis& axis : axes) {
    spanned += (axis.count - 1) * axis.from_step;
    wanted *= axis.count;
  }
  return {spanned, wanted};
}

/// Whether reads at each step along the axis touch every page of the file between them.
bool touches_every_page(const BoxAxis& axis) {
  constexpr int64_t page_bytes = 4 << 10;
  return axis.count > 1 && axis.from_step <= page_bytes;
}

/// What read_plain_box() makes the file system fetch for a box.
ReadCost cost_of_plain_box(std::span<const BoxAxis> axes, int64_t value_bytes) {
  const auto [spanned, wanted] = spanned_and_wanted_bytes(axes, value_bytes);
  if (spanned <= most_fetched_bytes(wanted) || touches_every_page(axes[0]))
    return {.fetched_bytes = spanned, .reads = 1};
  const ReadCost each = cost_of_plain_box(axes.subspan(1), value_bytes);
  return {.fetched_bytes = axes[0].count * each.fetched_bytes, .reads = axes[0].count * each.reads};
}

}  // namespace

RegionCopy::RegionCopy(const Region& from, const Region& to, size_t rank, int64_t value_bytes) {
  BoxAxis next{1, value_bytes, value_bytes};
  for (size_t axis = rank; axis-- > 0;) {
    const Range shared = intersect(from.along(axis), to.along(axis));
    axes[axis] = {shared.size(), next.from_step, next.to_step};
    from_offset += (shared.begin - from.corner[axis]) * next.from_step;
    to_offset += (shared.begin - to.corner[axis]) * next.to_step;
    next.from_step *= from.size[axis];
    next.to_step *= to.size[axis];
  }
}

void read_plain_box(const RawFile& file, int64_t offset, std::span<const BoxAxis> axes,
                    int64_t value_bytes, std::byte* to) {
  const auto [spanned, wanted] = spanned_and_wanted_bytes(axes, value_bytes);
  if (spanned <= most_fetched_bytes(wanted)) {
    const ReadScratch stored(spanned);
    file.read(offset, stored.bytes());
    return copy_box(axes, value_bytes, stored.data(), to);
  }
  const BoxAxis outer = axes[0];
  // Without the hint, each page could cost a round trip.
  if (touches_every_page(outer)) file.expect_reads({offset, offset + spanned});
  for (int64_t i = 0; i < outer.count; ++i) {
    read_plain_box(file, offset + i * outer.from_step, axes.subspan(1), value_bytes,
                   to + i * outer.to_step);
  }
}

Region Region::of_all(const Shape& shape) {
  Region all;
  std::ranges::copy(shape, all.size.begin());
  return all;
}

void Array::read(const Region& region, std::optional<DType> type, std::byte* values) const {
  const size_t rank = shape_.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    ensure(region.corner.at(axis) >= 0 && region.along(axis).end <= shape_[axis],
           "the region lies inside the array");
  }
  if (!needs_library()) return direct_->read(shape_, region, type, values);
  Extents start{};
  Extents count{};
  std::ranges::copy(region.corner, start.begin());
  std::ranges::copy(region.size, count.begin());
  const StorageWait waiting;
  const auto lock = lock_library();
  const Handle stored = place_.own(H5Dget_space(handle_.id()));
  const Handle memory = place_.own(H5Screate_simple(static_cast<int>(rank), count.data(), nullptr));
  place_.check(H5Sselect_hyperslab(stored.id(), H5S_SELECT_SET, start.data(), nullptr, count.data(),
                                   nullptr));
  place_.check(H5Dread(handle_.id(), type ? native_type(*type) : H5T_NATIVE_DOUBLE, memory.id(),
                       stored.id(), H5P_DEFAULT, values));
}

ReadCost Array::cost_of(const Region& region) const {
  const int64_t wanted = region.values() * storage_.value_bytes;
  // A plain chunk is read like a small array of its own, and a filtered one is read whole.
  const Region block = Region::of_all(storage_.chunk.empty() ? shape_ : storage_.chunk);
  const Region part{.size = storage_.is_filtered ? block.size : region.size};
  const RegionCopy copy(block, part, shape_.size(), storage_.value_bytes);
  const ReadCost each = cost_of_plain_box(copy.axes, storage_.value_bytes);
  const double blocks = touched_chunks(*this, region);
  ReadCost cost{
      .fetched_bytes = static_cast<int64_t>(blocks * static_cast<double>(each.fetched_bytes)),
      .reads = static_cast<int64_t>(blocks * static_cast<double>(each.reads))};
  if (needs_library()) return cost;
  const int64_t for_block = storage_.is_filtered ? direct_->chunks()->scratch_bytes()
                                                 : std::min(most_fetched_bytes(wanted),
                                                            block.values() * storage_.value_bytes);
  cost.scratch_bytes = wanted + for_block;  // The values may wait there to be converted.
  return cost;
}

}  // namespace convoy::h5
