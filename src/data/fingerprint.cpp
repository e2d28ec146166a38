#include "convoy/data/fingerprint.h"

#include <algorithm>

#include "convoy/base/hash.h"
#include "convoy/base/text.h"

namespace convoy {
namespace {

void hash_rows(Dataset& dataset, Range rows, Hasher& hasher) {
  constexpr int64_t bytes_per_read = 128 << 10;
  const int64_t row_bytes = dataset.info().row_bytes();
  const int64_t most = std::min(ceil_div(bytes_per_read, row_bytes + 4), rows.size());
  std::vector<std::byte> images(most * row_bytes);
  std::vector<int32_t> labels(most);
  for (int64_t first = rows.begin; first < rows.end; first += most) {
    const Range part{first, std::min(first + most, rows.end)};
    dataset.read(part, images.data(), labels.data());
    for (int64_t i = 0; i < part.size(); ++i) {
      hasher.add(&images[i * row_bytes], row_bytes);
      hasher.add(&labels[i], sizeof labels[i]);
    }
  }
}

}  // namespace

std::string fingerprint(Dataset& dataset, int64_t most_bytes) {
  const DatasetInfo& info = dataset.info();
  Hasher hasher;
  for (const std::string& name : info.classes) hasher.add(name);
  if (info.vocabulary > 0) hasher.add(info.vocabulary_hash);
  const bool is_whole = !info.files.empty() && info.bytes() <= most_bytes;
  const int64_t parts = std::min<int64_t>(info.rows, is_whole ? 1 : 32);
  for (int64_t i = 0; i < parts; ++i) {
    const Range part = share_of({0, info.rows}, parts, i);
    hash_rows(dataset, {part.begin, is_whole ? part.end : part.begin + 1}, hasher);
  }
  return cat(info.rows, " samples of ", format_shape(info.image_shape), ' ',
             name_of(info.pixel_type), ", hash ", hasher.hex(),
             info.chunk_rows > 1 ? cat(", in chunks of ", info.chunk_rows) : "");
}

std::string file_stamp(const DatasetInfo& info) {
  Hasher hasher;
  for (const Path& file : info.files) {
    hasher.add(cat(std::filesystem::file_size(file), ' ',
                   std::filesystem::last_write_time(file).time_since_epoch().count()));
  }
  return hasher.hex();
}

}  // namespace convoy
