#pragma once

#include <vector>

#include "convoy/data/dataset.h"

namespace convoy {

/// What a RowBuffer with all fields takes for `rows` rows of `row_bytes`, each with its label.
inline int64_t buffer_bytes(int64_t rows, int64_t row_bytes) {
  return checked_mul(rows, checked_add(row_bytes, size_of(DType::i32)));
}

/// Keeps a dataset's first rows once they have been read. An epoch visits every row once, in a new
/// order, so no choice of rows would be hit more often. It is for one thread, which
/// must read all fields.
class RowCache final : public Dataset {
 public:
  RowCache(Dataset& dataset, int64_t rows);

  const DatasetInfo& info() const override { return dataset_.info(); }
  void read(Range rows, RowBuffer& out, int64_t first) override;
  bool read_scattered(Range rows, RowBuffer& out, std::span<const int64_t> places) override {
    return rows.begin >= std::ssize(is_kept_) && dataset_.read_scattered(rows, out, places);
  }
  void limit_labels(int64_t count) override { dataset_.limit_labels(count); }

  static int64_t bytes_per_row(int64_t row_bytes) { return buffer_bytes(1, row_bytes) + 1; }

 private:
  void fill(Range rows);

  Dataset& dataset_;
  RowBuffer kept_;
  std::vector<uint8_t> is_kept_;
};

}  // namespace convoy
