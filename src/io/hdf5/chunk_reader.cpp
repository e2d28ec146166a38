#include "chunk_reader.h"

#include <algorithm>

#include "convoy/io/read_pool.h"
#include "library.h"
#include "region.h"

namespace convoy::h5 {
namespace {

/// Neighbouring chunks come in reads of up to this size, across gaps such as the index's nodes.
constexpr int64_t joined_read_bytes = 256 << 10;
constexpr int64_t most_gap_bytes = 16 << 10;
constexpr int64_t most_joined_chunks = 256;

/// The position of a chunk's first value.
Extents origin_of(const ChunkGrid& grid, int64_t number) {
  Extents origin{};
  for (size_t axis = grid.shape.size(); axis-- > 0; number /= grid.counts[axis]) {
    origin[axis] = number % grid.counts[axis] * grid.chunk[axis];
  }
  return origin;
}

bool read_stored_chunk(hid_t array, const Extents& origin, std::span<std::byte> out,
                       uint32_t& skipped_filters) {
#if H5_VERSION_GE(2, 0, 0)
  size_t room = out.size();
  return H5Dread_chunk2(array, H5P_DEFAULT, origin.data(), &skipped_filters, out.data(), &room) >=
         0;
#else
  return H5Dread_chunk(array, H5P_DEFAULT, origin.data(), &skipped_filters, out.data()) >= 0;
#endif
}

/// It is zero unless the writer chose another.
std::vector<std::byte> fill_value_of(const Place& place, const Handle& array,
                                     const Handle& creation, int64_t value_bytes) {
  std::vector<std::byte> value(value_bytes);
  H5D_fill_value_t kind{};
  place.check(H5Pfill_value_defined(creation.id(), &kind));
  if (kind != H5D_FILL_VALUE_USER_DEFINED) return value;
  const Handle type = place.own(H5Dget_type(array.id()));
  place.check(H5Pget_fill_value(creation.id(), type.id(), value.data()));
  return value;
}

}  // namespace

std::unique_ptr<ChunkReader> ChunkReader::open(const RawFile& file, const Handle& array,
                                               const Shape& shape, const Storage& storage,
                                               int64_t most_kept_addresses) {
  const Place& place = file.place();
  const Handle creation = place.own(H5Dget_create_plist(array.id()));
  const int64_t chunk_bytes = checked_mul(element_count(storage.chunk), storage.value_bytes);
  std::optional<FilterPipeline> filters = FilterPipeline::of(place, creation, chunk_bytes);
  unsigned options = 0;  // One of them leaves the chunks at the edges unfiltered.
  place.check(H5Pget_chunk_opts(creation.id(), &options));
  if (!filters || options != 0 || chunk_bytes == 0) return nullptr;
  std::unique_ptr<ChunkReader> reader(new ChunkReader(file, shape, storage, std::move(*filters)));
  reader->fill_value_ = fill_value_of(place, array, creation, storage.value_bytes);
  reader->index_ = ChunkIndex::open(file, array, reader->grid_, most_kept_addresses);
  reader->array_id_ = array.id();
  // The library can read a part of a plain chunk, but would hand over only the whole.
  return reader->needs_library() && !storage.is_filtered ? nullptr : std::move(reader);
}

ChunkReader::ChunkReader(const RawFile& file, const Shape& shape, const Storage& storage,
                         FilterPipeline filters)
    : file_(file),
      grid_(shape, storage.chunk),
      filters_(std::move(filters)),
      value_bytes_(storage.value_bytes),
      row_bytes_(element_count(shape) / shape[0] * value_bytes_),
      chunk_bytes_(element_count(storage.chunk) * value_bytes_),
      is_filtered_(storage.is_filtered),
      reads_in_place_(!storage.is_filtered &&
                      std::equal(shape.begin() + 1, shape.end(), storage.chunk.begin() + 1)) {
  // Compression makes noise a little larger.
  const int64_t one = reads_in_place_ ? 0 : chunk_bytes_ + chunk_bytes_ / 64 + 64;
  stored_buffer_bytes_ = std::max(one, std::min(joined_read_bytes, 2 * shape[0] * row_bytes_));
}

Range ChunkReader::chunks_of(Range rows) const {
  const int64_t height = grid_.chunk[0];
  return {rows.begin / height * grid_.per_slab(), ceil_div(rows.end, height) * grid_.per_slab()};
}

Range ChunkReader::rows_in(int64_t number, Range rows) const {
  const int64_t first = number / grid_.per_slab() * grid_.chunk[0];
  return intersect({first, first + grid_.chunk[0]}, rows);
}

void ChunkReader::read(Range rows, std::byte* out) const {
  read_chunks(chunks_of(rows), {rows, out});
}

void ChunkReader::read_in_parallel(Range rows, std::byte* out) const {
  const Range all = chunks_of(rows);
  const int64_t each = std::max<int64_t>(joined_read_bytes / chunk_bytes_, 1);
  for_each_in_parallel(ceil_div(all.size(), each), [&](int64_t i) {
    read_chunks(intersect({all.begin + i * each, all.begin + (i + 1) * each}, all), {rows, out});
  });
}

void ChunkReader::read(const Region& region, std::byte* out) const {
  const size_t rank = grid_.shape.size();
  Region touched;  // It counts chunks, not values.
  for (size_t axis = 0; axis < rank; ++axis) {
    touched.corner[axis] = region.corner[axis] / grid_.chunk[axis];
    touched.size[axis] = ceil_div(region.along(axis).end, grid_.chunk[axis]) - touched.corner[axis];
  }
  Region chunk = Region::of_all(grid_.chunk);
  for (int64_t i = 0; i < touched.values(); ++i) {
    int64_t number = 0;
    for (int64_t axis = 0, rest = touched.values(); std::cmp_less(axis, rank); ++axis) {
      rest /= touched.size[axis];
      const int64_t place = touched.corner[axis] + i / rest % touched.size[axis];
      number = number * grid_.counts[axis] + place;
      chunk.corner[axis] = place * grid_.chunk[axis];
    }
    read_part(number, RegionCopy(chunk, region, rank, value_bytes_), out);
  }
}

void ChunkReader::read_part(int64_t number, RegionCopy copy, std::byte* out) const {
  const StoredChunk chunk = find_sound(number);
  out += copy.to_offset;
  if (chunk.bytes == 0) {
    for (BoxAxis& axis : copy.axes) axis.from_step = 0;
    return copy_box(copy.axes, value_bytes_, fill_value_.data(), out);
  }
  if (!is_filtered_) {
    return read_plain_box(file_, chunk.address + copy.from_offset, copy.axes, value_bytes_, out);
  }
  const ReadScratch stored(chunk.bytes);
  file_.read(chunk.address, stored.bytes());
  const DecodingTurn turn;
  const ReadScratch scratch(filters_.scratch_bytes());
  const std::byte* values =
      filters_.undo(file_.place(), stored.bytes(), chunk.skipped_filters, scratch.bytes());
  copy_box(copy.axes, value_bytes_, values + copy.from_offset, out);
}

void ChunkReader::read_chunks(Range numbers, Wanted wanted) const {
  while (!numbers.empty()) {
    if (index_) {
      numbers.begin += read_neighbours(numbers, wanted);
    } else {
      fetch_through_library(numbers.begin++, wanted);
    }
  }
}

StoredChunk ChunkReader::find_sound(int64_t number) const {
  const StoredChunk chunk = index_->find(number);
  if (chunk.bytes == 0) return chunk;
  if (is_filtered_ ? chunk.bytes > filters_.most_stored_bytes() : chunk.bytes != chunk_bytes_) {
    file_.place().fail("a chunk has an impossible size, so the file is damaged");
  }
  return chunk;
}

StoredChunk ChunkReader::locate(int64_t number, Range rows) const {
  const StoredChunk chunk = find_sound(number);
  if (chunk.bytes == 0 || !reads_in_place_) return chunk;
  const Range part = rows_in(number, rows);
  return {chunk.address + part.begin % grid_.chunk[0] * row_bytes_, part.size() * row_bytes_};
}

int64_t ChunkReader::read_neighbours(Range numbers, Wanted wanted) const {
  std::array<StoredChunk, most_joined_chunks> chunks;
  chunks[0] = locate(numbers.begin, wanted.rows);
  if (chunks[0].bytes == 0) {
    place(numbers.begin, nullptr, wanted);
    return 1;
  }
  Range bytes{chunks[0].address, chunks[0].address + chunks[0].bytes};
  int64_t count = 1;
  for (; count < std::min(numbers.size(), most_joined_chunks); ++count) {
    const StoredChunk& next = chunks[count] = locate(numbers.begin + count, wanted.rows);
    const int64_t gap = next.address - bytes.end;
    if (next.bytes == 0 || gap < 0 || gap > most_gap_bytes) break;
    if (next.address + next.bytes - bytes.begin > stored_buffer_bytes_) break;
    bytes.end = next.address + next.bytes;
  }
  if (reads_in_place_ && count == 1) {
    const int64_t row = rows_in(numbers.begin, wanted.rows).begin - wanted.rows.begin;
    file_.read(bytes.begin, std::span(wanted.out + row * row_bytes_, bytes.size()));
    return 1;
  }
  const ReadScratch stored(bytes.size());
  file_.read(bytes.begin, stored.bytes());
  const DecodingTurn turn;
  for (int64_t i = 0; i < count; ++i) {
    decode(numbers.begin + i,
           stored.bytes().subspan(chunks[i].address - bytes.begin, chunks[i].bytes),
           chunks[i].skipped_filters, wanted);
  }
  return count;
}

void ChunkReader::fetch_through_library(int64_t number, Wanted wanted) const {
  const Extents origin = origin_of(grid_, number);
  std::optional<ReadScratch> stored;
  uint32_t skipped = 0;
  {
    const StorageWait waiting;
    const auto lock = lock_library();
    hsize_t bytes = 0;
    const bool is_found = H5Dget_chunk_storage_size(array_id_, origin.data(), &bytes) >= 0 &&
                          bytes > 0 && std::cmp_less_equal(bytes, filters_.most_stored_bytes());
    if (is_found) stored.emplace(static_cast<int64_t>(bytes));
    // These calls fail alike for a chunk that is missing and for one that cannot be read.
    if (!is_found || !read_stored_chunk(array_id_, origin, stored->bytes(), skipped)) {
      return decode_in_library(number, wanted);
    }
  }
  const DecodingTurn turn;
  decode(number, stored->bytes(), skipped, wanted);
}

void ChunkReader::decode_in_library(int64_t number, Wanted wanted) const {
  const Place& place = file_.place();
  const Range rows = rows_in(number, wanted.rows);
  Extents start = origin_of(grid_, number);
  Extents count{static_cast<hsize_t>(rows.size())};
  for (size_t axis = 1; axis < grid_.shape.size(); ++axis) {
    count[axis] = std::min<hsize_t>(grid_.chunk[axis], grid_.shape[axis] - start[axis]);
  }
  const auto box_in = [&](Range all_rows) {
    Shape shape = grid_.shape;
    shape[0] = all_rows.size();
    start[0] = rows.begin - all_rows.begin;
    Handle space = make_space(place, shape);
    place.check(H5Sselect_hyperslab(space.id(), H5S_SELECT_SET, start.data(), nullptr, count.data(),
                                    nullptr));
    return space;
  };
  const Handle in_memory = box_in(wanted.rows);
  const Handle in_file = box_in({0, grid_.shape[0]});
  const Handle type = place.own(H5Dget_type(array_id_));
  place.check(H5Dread(array_id_, type.id(), in_memory.id(), in_file.id(), H5P_DEFAULT, wanted.out));
}

void ChunkReader::decode(int64_t number, std::span<const std::byte> stored,
                         uint32_t skipped_filters, Wanted wanted) const {
  if (reads_in_place_) {
    const int64_t row = rows_in(number, wanted.rows).begin - wanted.rows.begin;
    std::ranges::copy(stored, wanted.out + row * row_bytes_);
    return;
  }
  const ReadScratch scratch(filters_.scratch_bytes());
  place(number, filters_.undo(file_.place(), stored, skipped_filters, scratch.bytes()), wanted);
}

void ChunkReader::place(int64_t number, const std::byte* values, Wanted wanted) const {
  const Extents origin = origin_of(grid_, number);
  const Range rows = rows_in(number, wanted.rows);
  const std::byte* from = values != nullptr ? values : fill_value_.data();
  std::byte* to = wanted.out;
  std::array<BoxAxis, H5S_MAX_RANK> axes;
  size_t outermost = axes.size();  // The axes are added from the innermost on.
  int64_t piece_bytes = value_bytes_;
  BoxAxis box{1, values != nullptr ? value_bytes_ : 0, value_bytes_};
  for (size_t axis = grid_.shape.size(); axis-- > 0;) {
    const auto first = static_cast<int64_t>(origin[axis]);
    box.count = axis == 0 ? rows.size() : std::min(grid_.chunk[axis], grid_.shape[axis] - first);
    if (axis == 0) from += (rows.begin - first) * box.from_step;
    to += (axis == 0 ? rows.begin - wanted.rows.begin : first) * box.to_step;
    const bool is_gapless =
        outermost == axes.size() && box.from_step == piece_bytes && box.to_step == piece_bytes;
    if (is_gapless) {
      piece_bytes *= box.count;
    } else if (box.count > 1) {
      axes[--outermost] = box;
    }
    box.from_step *= grid_.chunk[axis];
    box.to_step *= grid_.shape[axis];
  }
  copy_box(std::span(axes).subspan(std::min(outermost, axes.size() - 1)), piece_bytes, from, to);
}

}  // namespace convoy::h5
