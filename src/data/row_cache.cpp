#include "row_cache.h"

#include <algorithm>

namespace convoy {

RowCache::RowCache(Dataset& dataset, int64_t rows)
    : dataset_(dataset),
      row_bytes_(dataset.info().row_bytes()),
      kept_(rows, row_bytes_),
      is_kept_(rows) {}

void RowCache::read(Range rows, std::byte* images, int32_t* labels) {
  const int64_t end = std::clamp(std::ssize(is_kept_), rows.begin, rows.end);
  const int64_t count = end - rows.begin;
  if (count > 0) {
    fill({rows.begin, end});
    std::copy_n(kept_.image(rows.begin), count * row_bytes_, images);
    std::copy_n(kept_.label(rows.begin), count, labels);
  }
  if (end < rows.end) dataset_.read({end, rows.end}, images + count * row_bytes_, labels + count);
}

/// With all of each chunk, which has to be decoded anyway.
void RowCache::fill(Range rows) {
  const int64_t chunk = info().chunk_rows;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    if (is_kept_[row] != 0) continue;
    Range missing{row / chunk * chunk, row + 1};
    while (missing.end < rows.end && is_kept_[missing.end] == 0) ++missing.end;
    missing.end = std::min(round_up(missing.end, chunk), std::ssize(is_kept_));
    dataset_.read(missing, kept_.image(missing.begin), kept_.label(missing.begin));
    std::fill_n(&is_kept_[missing.begin], missing.size(), 1);
  }
}

}  // namespace convoy
