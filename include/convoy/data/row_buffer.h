// Rows of a dataset in memory.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "convoy/base/field.h"

namespace convoy {

/// Room for some rows, with one array for each field, so that a field of consecutive rows is a
/// tensor. It is zeroed at once, so that a job which is short of memory dies at the start.
class RowBuffer {
 public:
  /// The arrays lie in `borrowed`, unless that is null. They need no padding between them.
  RowBuffer(Fields fields, int64_t rows, std::byte* borrowed = nullptr);

  const Fields& fields() const { return fields_; }
  int64_t rows() const { return rows_; }

  /// Returns where the field of that name starts in `row`, or null if there is no such field.
  template <class T = std::byte>
  T* find(std::string_view name, int64_t row = 0) const {
    for (size_t i = 0; i < fields_.size(); ++i) {
      if (fields_[i].name == name) return reinterpret_cast<T*>(arrays_[i].at(row));
    }
    return nullptr;
  }

  /// Copies `source_rows` of a buffer with the same fields to the rows from `first` on.
  void copy_rows(int64_t first, const RowBuffer& source, Range source_rows);

  /// Turns the rows from `first` on into padding: -1 in int32 fields, which hold indices such as
  /// labels and tokens, and 0 in all others.
  void pad(int64_t first);

 private:
  struct Array {
    std::byte* start = nullptr;
    int64_t row_bytes = 0;

    std::byte* at(int64_t row) const { return start + row * row_bytes; }
  };

  Fields fields_;
  int64_t rows_;
  std::unique_ptr<std::byte[]> memory_;
  std::vector<Array> arrays_;  // one for each field
};

int64_t bytes_in_row(const Fields& fields);

/// Throws InputError unless `offered` has a field with the name, shape and type of `wanted`. A
/// named array may be read in any shape of its size.
void require_field(const Fields& offered, const Field& wanted);

}  // namespace convoy
