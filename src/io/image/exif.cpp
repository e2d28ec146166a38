#include <cstdint>

#include "convoy/io/image/codec.h"

namespace convoy {
namespace {

constexpr uint64_t orientation_tag = 0x0112;
constexpr uint64_t long_type = 4;
constexpr uint64_t entry_bytes = 12;  // Tag (2), type (2), count (4), value (4).

/// An unsigned number in the block's byte order; 0 beyond its end.
uint64_t number_at(std::string_view exif, uint64_t offset, uint64_t bytes) {
  if (offset + bytes > exif.size()) return 0;
  const bool big_endian = exif.starts_with("MM");
  uint64_t number = 0;
  for (uint64_t i = 0; i < bytes; ++i) {
    number = number << 8 | static_cast<uint8_t>(exif[offset + (big_endian ? i : bytes - 1 - i)]);
  }
  return number;
}

}  // namespace

int exif_orientation(std::string_view exif) {
  if (exif.starts_with(exif_prefix)) exif.remove_prefix(exif_prefix.size());
  if (!exif.starts_with("II") && !exif.starts_with("MM")) return 1;
  const uint64_t directory = number_at(exif, 4, 4);
  const uint64_t entries = number_at(exif, directory, 2);
  for (uint64_t i = 0; i < entries; ++i) {
    const uint64_t entry = directory + 2 + i * entry_bytes;
    if (number_at(exif, entry, 2) != orientation_tag) continue;
    const uint64_t value_bytes = number_at(exif, entry + 2, 2) == long_type ? 4 : 2;
    const uint64_t value = number_at(exif, entry + 8, value_bytes);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace convoy
