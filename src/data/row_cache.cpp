#include "row_cache.h"

#include <algorithm>

namespace convoy {

RowCache::RowCache(Dataset& dataset, int64_t rows)
    : dataset_(dataset), kept_(dataset.info().fields(), rows), is_kept_(rows) {}

void RowCache::read(Range rows, RowBuffer& out, int64_t first) {
  const Range kept{rows.begin, std::clamp(std::ssize(is_kept_), rows.begin, rows.end)};
  if (!kept.empty()) {
    fill(kept);
    out.copy_rows(first, kept_, kept);
  }
  if (kept.end < rows.end) dataset_.read({kept.end, rows.end}, out, first + kept.size());
}

/// It keeps all of each chunk that it touches, since the chunk has to be decoded anyway.
void RowCache::fill(Range rows) {
  const int64_t chunk = info().chunk_rows;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    if (is_kept_[row] != 0) continue;
    Range missing{row / chunk * chunk, row + 1};
    while (missing.end < rows.end && is_kept_[missing.end] == 0) ++missing.end;
    missing.end = std::min(round_up(missing.end, chunk), std::ssize(is_kept_));
    dataset_.read(missing, kept_, missing.begin);
    std::fill_n(&is_kept_[missing.begin], missing.size(), 1);
  }
}

}  // namespace convoy
