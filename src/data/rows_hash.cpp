#include "convoy/data/rows_hash.h"

#include "convoy/base/hash.h"
#include "convoy/base/text.h"

namespace convoy {

void RowsHash::add(int64_t row, std::span<const std::byte> bytes) {
  const uint64_t hash =
      hash64(0, std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  sum_ += hash;
  weighted_sum_ += hash * static_cast<uint64_t>(row);
}

void RowsHash::add(int64_t first_row, const RowsHash& part) {
  sum_ += part.sum_;
  weighted_sum_ += part.weighted_sum_ + part.sum_ * static_cast<uint64_t>(first_row);
}

std::string RowsHash::hex() const {
  return fmt::format("{:016x}{:016x}", sum_, weighted_sum_);
}

std::optional<RowsHash> RowsHash::from_hex(const std::string& text) {
  if (text.size() != 32 || text.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return std::nullopt;
  }
  RowsHash hash;
  hash.sum_ = std::stoull(text.substr(0, 16), nullptr, 16);
  hash.weighted_sum_ = std::stoull(text.substr(16), nullptr, 16);
  return hash;
}

}  // namespace convoy
