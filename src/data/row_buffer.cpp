#include "convoy/data/row_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "convoy/base/error.h"

namespace convoy {
namespace {

/// Rows are visited at random, and with small pages each visit would miss the TLB.
void prefer_huge_pages(void* start, size_t bytes) {
  constexpr size_t huge_page_bytes = 2 << 20;
  if (std::align(huge_page_bytes, huge_page_bytes, start, bytes) == nullptr) return;
  madvise(start, bytes - bytes % huge_page_bytes, MADV_HUGEPAGE);  // only a hint
}

std::string format_field(const Field& field) {
  const std::string shape = field.shape.empty() ? "one" : format_shape(field.shape);
  return fmt::format("'{}' ({} {})", field.name, shape, name_of(field.dtype));
}

}  // namespace

RowBuffer::RowBuffer(Fields fields, int64_t rows, std::byte* borrowed)
    : fields_(std::move(fields)), rows_(rows), arrays_(fields_.size()) {
  const int64_t bytes = checked_mul(rows, bytes_in_row(fields_));
  if (borrowed == nullptr) {
    memory_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
    prefer_huge_pages(memory_.get(), bytes);
  }
  std::byte* next = borrowed != nullptr ? borrowed : memory_.get();
  std::memset(next, 0, bytes);
  // With the widest types first, every array is aligned.
  for (int64_t width = sizeof(int64_t); width > 0; width /= 2) {
    for (size_t i = 0; i < fields_.size(); ++i) {
      if (size_of(fields_[i].dtype) != width) continue;
      arrays_[i] = {next, fields_[i].bytes()};
      next = arrays_[i].at(rows);
    }
  }
}

void RowBuffer::copy_rows(int64_t first, const RowBuffer& source, Range source_rows) {
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const Array& from = source.arrays_[i];
    std::copy(from.at(source_rows.begin), from.at(source_rows.end), arrays_[i].at(first));
  }
}

void RowBuffer::pad(int64_t first) {
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const std::byte filling = fields_[i].dtype == DType::i32 ? std::byte{0xff} : std::byte{0};
    std::fill(arrays_[i].at(first), arrays_[i].at(rows_), filling);
  }
}

int64_t bytes_in_row(const Fields& fields) {
  int64_t bytes = 0;
  for (const Field& field : fields) bytes = checked_add(bytes, field.bytes());
  return bytes;
}

void require_field(const Fields& offered, const Field& wanted) {
  const auto serves = [&](const Field& field) {
    if (field.name != wanted.name || field.dtype != wanted.dtype) return false;
    return field.shape == wanted.shape ||
           (field::is_array(field.name) && field.bytes() == wanted.bytes());
  };
  if (std::ranges::any_of(offered, serves)) return;
  std::vector<std::string> descriptions;
  std::ranges::transform(offered, std::back_inserter(descriptions), format_field);
  throw InputError(
      "the model reads {} from each sample, but the data has only {}; give data that suits the "
      "job's task",
      format_field(wanted), join(descriptions));
}

}  // namespace convoy
