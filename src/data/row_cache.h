#pragma once

#include <vector>

#include "convoy/data/dataset.h"
#include "row_buffer.h"

namespace convoy {

/// Keeps a dataset's first rows once they have been read. An epoch visits every row once, in a new
/// order, so no choice of rows would be hit more often. For one thread.
class RowCache final : public Dataset {
 public:
  RowCache(Dataset& dataset, int64_t rows);

  const DatasetInfo& info() const override { return dataset_.info(); }
  void read(Range rows, std::byte* images, int32_t* labels) override;
  bool read_scattered(Range rows, std::span<std::byte* const> images, int32_t* labels) override {
    return rows.begin >= std::ssize(is_kept_) && dataset_.read_scattered(rows, images, labels);
  }
  void limit_labels(int64_t count) override { dataset_.limit_labels(count); }

  static int64_t bytes_per_row(int64_t row_bytes) {
    return RowBuffer::bytes_needed(1, row_bytes) + 1;
  }

 private:
  void fill(Range rows);

  Dataset& dataset_;
  int64_t row_bytes_;
  RowBuffer kept_;
  std::vector<uint8_t> is_kept_;
};

}  // namespace convoy
