// A hash of an array's rows that can be built in any order, and joined across shards.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace convoy {

/// Fletcher's two sums over each row's XXH64. The second is weighted by the row's number, so rows
/// that change places change the hash.
class RowsHash {
 public:
  void add(int64_t row, std::span<const std::byte> bytes);

  /// Adds all rows of `part`, whose row 0 is `first_row` here.
  void add(int64_t first_row, const RowsHash& part);

  /// 32 hexadecimal digits.
  std::string hex() const;

  /// Nothing unless hex() could have given `text`.
  static std::optional<RowsHash> from_hex(const std::string& text);

 private:
  uint64_t sum_ = 0;
  uint64_t weighted_sum_ = 0;
};

}  // namespace convoy
