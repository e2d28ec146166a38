#include "direct_reader.h"

#include <algorithm>
#include <cstring>

#include "convoy/io/hdf5/chunks.h"
#include "convoy/io/read_pool.h"
#include "library.h"

namespace convoy::h5 {
namespace {

constexpr int64_t converted_bytes_per_read = 256 << 10;

int64_t bytes_per_value(std::optional<DType> type) {
  return type ? size_of(*type) : int64_t{sizeof(double)};
}

}  // namespace

DirectReader::DirectReader(const Array& array, const RawFile& file, int64_t offset,
                           std::unique_ptr<ChunkReader> chunks, Handle type)
    : file_(file),
      offset_(offset),
      chunks_(std::move(chunks)),
      type_(std::move(type)),
      native_type_(as_native_type(type_)),
      converter_(converter_for(file.place(), type_)),
      rows_(array.shape()[0]),
      value_bytes_(array.storage().value_bytes),
      row_values_(element_count(array.shape()) / rows_),
      row_bytes_(row_values_ * value_bytes_),
      chunk_rows_(rows_fetched_together(array, 0)),
      slab_rows_(slab_rows(array, 0) > 0 ? slab_rows(array, 0) : chunk_rows_),
      has_large_slabs_(chunk_rows_ > 1 && chunk_rows_ * row_bytes_ > most_small_slab_bytes),
      converted_rows_(
          std::clamp<int64_t>(converted_bytes_per_read / row_bytes_ / chunk_rows_, 1, rows_) *
          chunk_rows_) {
  slab_->bytes = slab_bytes();
}

int64_t DirectReader::share_slab_with(DirectReader& other) {
  slab_ = other.slab_;
  slab_->reader = nullptr;
  slab_->values.reset();
  const int64_t growth = std::max<int64_t>(slab_bytes() - slab_->bytes, 0);
  slab_->bytes += growth;
  return growth;
}

int64_t DirectReader::kept_bytes() const {
  const ChunkIndex* index = chunks_ ? chunks_->index() : nullptr;
  return slab_bytes() + (index != nullptr ? index->bytes() : 0);
}

int64_t DirectReader::scratch_bytes(std::optional<DType> type) const {
  const bool is_converted_on_the_way = !is_stored_as(type) && !has_large_slabs_;
  return (chunks_ ? chunks_->scratch_bytes() : 0) +
         (is_converted_on_the_way ? std::min(converted_rows_, rows_) * row_bytes_ : 0);
}

Range DirectReader::slab_at(int64_t row) const {
  const int64_t chunk_start = row - row % chunk_rows_;
  const int64_t first = row - (row - chunk_start) % slab_rows_;
  return {first, std::min({first + slab_rows_, chunk_start + chunk_rows_, rows_})};
}

void DirectReader::read(Range rows, std::optional<DType> type, std::byte* out) {
  ensure(0 <= rows.begin && rows.end <= rows_, "the rows lie inside the array");
  while (!rows.empty()) {
    const Range slab = slab_at(rows.begin);
    Range part = intersect(rows, slab);
    if (part == slab && !has_large_slabs_) {
      part.end = rows.end == rows_ ? rows_ : rows.end - rows.end % chunk_rows_;
      read_converted(part, type, out);
    } else {
      read_from_slab(part, type, out);
    }
    out += part.size() * row_values_ * bytes_per_value(type);
    rows.begin = part.end;
  }
}

void DirectReader::read(const Shape& shape, const Region& region, std::optional<DType> type,
                        std::byte* out) const {
  const ReadScratch unconverted(is_stored_as(type) ? 0 : region.values() * value_bytes_);
  std::byte* const stored = is_stored_as(type) ? out : unconverted.data();
  if (chunks_) {
    chunks_->read(region, stored);
  } else {
    const RegionCopy copy(Region::of_all(shape), region, shape.size(), value_bytes_);
    read_plain_box(file_, offset_ + copy.from_offset, copy.axes, value_bytes_, stored);
  }
  if (stored != out) convert(stored, region.values(), type, out);
}

void DirectReader::read_stored(Range rows, std::byte* out) const {
  if (chunks_) return chunks_->read(rows, out);
  file_.read(offset_ + rows.begin * row_bytes_, std::span(out, rows.size() * row_bytes_));
}

void DirectReader::read_converted(Range rows, std::optional<DType> type, std::byte* out) const {
  if (is_stored_as(type)) return read_stored(rows, out);
  const ReadScratch stored(std::min(converted_rows_, rows.size()) * row_bytes_);
  for (int64_t first = rows.begin; first < rows.end; first += converted_rows_) {
    const Range part = intersect({first, first + converted_rows_}, rows);
    read_stored(part, stored.data());
    convert(stored.data(), part.size() * row_values_, type,
            out + (first - rows.begin) * row_values_ * bytes_per_value(type));
  }
}

void DirectReader::read_from_slab(Range rows, std::optional<DType> type, std::byte* out) {
  std::unique_lock lock(slab_->mutex, std::defer_lock);
  if (has_large_slabs_) {
    lock.lock();
  } else if (!lock.try_lock()) {
    return read_converted(rows, type, out);  // The other thread most likely wants another slab.
  }
  const Range wanted = slab_at(rows.begin);
  if (slab_->reader != this || slab_->rows != wanted) {
    if (!slab_->values) slab_->values = std::make_unique_for_overwrite<std::byte[]>(slab_->bytes);
    slab_->reader = nullptr;
    if (has_large_slabs_) {
      chunks_->read_in_parallel(wanted, slab_->values.get());
    } else {
      chunks_->read(wanted, slab_->values.get());
    }
    slab_->reader = this;
    slab_->rows = wanted;
  }
  convert(&slab_->values[(rows.begin - wanted.begin) * row_bytes_], rows.size() * row_values_, type,
          out);
}

void DirectReader::convert(const std::byte* stored, int64_t values, std::optional<DType> type,
                           std::byte* out) const {
  if (is_stored_as(type)) return static_cast<void>(std::memcpy(out, stored, values * value_bytes_));
  if (converter_ != nullptr) {
    const DecodingTurn turn;
    if (converter_(stored, values, type, out)) return;
  }
  alignas(double) std::array<std::byte, 16 << 10> buffer;
  // The lock comes first, since more cores would not shorten the wait for it.
  const auto lock = lock_library();
  const DecodingTurn turn;
  copy_converted(file_.place(), type_.id(), stored, type ? native_type(*type) : H5T_NATIVE_DOUBLE,
                 out, values, buffer);
}

}  // namespace convoy::h5
