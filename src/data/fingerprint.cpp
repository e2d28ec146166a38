#include "convoy/data/fingerprint.h"

#include <sys/stat.h>

#include <algorithm>

#include "convoy/base/hash.h"
#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/base/text.h"
#include "convoy/base/units.h"

namespace convoy {
namespace {

constexpr int64_t most_small_bytes = 256 << 20;

/// Reading more could take much of a job's walltime.
constexpr int64_t most_hashed_bytes = int64_t{256} << 30;

constexpr int64_t sampled_rows = 32;
constexpr int64_t hashed_bytes_per_read = 1 << 20;

/// A large dataset's fingerprint is its sampled one, this, and 32 digits.
constexpr std::string_view content_marker = ", content ";

using Bytes = std::span<const std::byte>;

/// Calls visit(row, its bytes, its label) in order. With `only_extras`, no image is read.
template <class Visit>
void visit_rows(Dataset& dataset, Range rows, bool only_extras, const Visit& visit) {
  const DatasetInfo& info = dataset.info();
  const int64_t row_bytes = only_extras ? info.extra_bytes() : info.row_bytes();
  const int64_t most = std::min(ceil_div(hashed_bytes_per_read, row_bytes + 4), rows.size());
  std::vector<std::byte> bytes(most * row_bytes);
  std::vector<int32_t> labels(most);
  for (int64_t first = rows.begin; first < rows.end; first += most) {
    const Range part{first, std::min(first + most, rows.end)};
    if (only_extras) {
      dataset.read_answers(part, bytes.data(), labels.data());
    } else {
      dataset.read(part, bytes.data(), labels.data());
    }
    for (int64_t i = 0; i < part.size(); ++i) {
      visit(first + i, Bytes(bytes).subspan(i * row_bytes, row_bytes), labels[i]);
    }
  }
}

void hash_row(Hasher& hasher, Bytes bytes, int32_t label) {
  hasher.add(bytes.data(), std::ssize(bytes));
  hasher.add(&label, sizeof label);
}

Hasher hasher_of_names(const DatasetInfo& info) {
  Hasher hasher;
  for (const std::string& name : info.classes) hasher.add(name);
  if (info.vocabulary > 0) hasher.add(info.vocabulary_hash);
  return hasher;
}

std::string format_fingerprint(const DatasetInfo& info, const Hasher& hasher) {
  return fmt::format("{} samples of {} {}, hash {}{}", info.rows, format_shape(info.image_shape),
                     name_of(info.pixel_type), hasher.hex(),
                     info.chunk_rows > 1 ? fmt::format(", in chunks of {}", info.chunk_rows) : "");
}

/// Ascending.
std::vector<int64_t> rows_to_sample(int64_t rows) {
  std::vector<int64_t> sample(std::min(rows, sampled_rows));
  for (int64_t i = 0; i < std::ssize(sample); ++i) {
    sample[i] = share_of({0, rows}, std::ssize(sample), i).begin;
  }
  return sample;
}

std::string small_fingerprint(Dataset& dataset) {
  Hasher hasher = hasher_of_names(dataset.info());
  visit_rows(dataset, {0, dataset.info().rows}, false,
             [&](int64_t, Bytes bytes, int32_t label) { hash_row(hasher, bytes, label); });
  return format_fingerprint(dataset.info(), hasher);
}

/// `answers` has hashed each row's extra and label.
std::string with_content(const std::string& sampled, Hasher& answers, const RowsHash& images) {
  answers.add(images.hex());
  return fmt::format("{}{}{}", sampled, content_marker, answers.hex());
}

std::string fingerprint_from_stored_hash(Dataset& dataset, const RowsHash& images) {
  Hasher answers;
  visit_rows(dataset, {0, dataset.info().rows}, true,
             [&](int64_t, Bytes extra, int32_t label) { hash_row(answers, extra, label); });
  return with_content(sampled_fingerprint(dataset), answers, images);
}

/// The sample is taken on the way, so that each chunk is decoded once.
std::string fingerprint_from_rows(Dataset& dataset) {
  constexpr int64_t most_page_cache_bytes = int64_t{1} << 30;
  const DatasetInfo& info = dataset.info();
  log_info("reading all {} of {} to hash it", format_bytes(info.bytes()), info.name);
  if (info.bytes() > most_page_cache_bytes) dataset.bypass_page_cache();
  const std::vector<int64_t> sample = rows_to_sample(info.rows);
  const int64_t image_bytes = info.image_bytes();
  Hasher sampled = hasher_of_names(info);
  Hasher answers;
  RowsHash images;
  ProgressBar progress("hashing", info.rows);
  visit_rows(dataset, {0, info.rows}, false, [&](int64_t row, Bytes bytes, int32_t label) {
    if (std::ranges::binary_search(sample, row)) hash_row(sampled, bytes, label);
    images.add(row, bytes.first(image_bytes));
    hash_row(answers, bytes.subspan(image_bytes), label);
    progress.update(row);
  });
  return with_content(format_fingerprint(info, sampled), answers, images);
}

std::string without_content(std::string text) {
  const size_t found = text.find(content_marker);
  return found == std::string::npos ? text : text.erase(found, content_marker.size() + 32);
}

}  // namespace

std::string sampled_fingerprint(Dataset& dataset) {
  Hasher hasher = hasher_of_names(dataset.info());
  for (const int64_t row : rows_to_sample(dataset.info().rows)) {
    visit_rows(dataset, {row, row + 1}, false,
               [&](int64_t, Bytes bytes, int32_t label) { hash_row(hasher, bytes, label); });
  }
  return format_fingerprint(dataset.info(), hasher);
}

std::string fingerprint(Dataset& dataset, HashSource source) {
  const DatasetInfo& info = dataset.info();
  if (info.files.empty()) return sampled_fingerprint(dataset);
  if (info.bytes() <= most_small_bytes) return small_fingerprint(dataset);
  const bool can_read_all = info.bytes() <= most_hashed_bytes;
  if (info.stored_hash && (source == HashSource::stored_if_valid || !can_read_all)) {
    return fingerprint_from_stored_hash(dataset, *info.stored_hash);
  }
  return can_read_all ? fingerprint_from_rows(dataset) : sampled_fingerprint(dataset);
}

int64_t fingerprinted_bytes(const DatasetInfo& info) {
  const int64_t most = info.stored_hash ? most_small_bytes : most_hashed_bytes;
  return !info.files.empty() && info.bytes() <= most ? info.bytes() : 0;
}

bool is_same_data(const std::string& recorded, const std::string& current) {
  return recorded == current || recorded == without_content(current);
}

bool has_content_hash(const std::string& fingerprint) {
  return contains(fingerprint, content_marker);
}

bool covers_all_rows(const std::string& fingerprint, const DatasetInfo& info) {
  return info.files.empty() || info.bytes() <= most_small_bytes || has_content_hash(fingerprint);
}

std::string file_stamp(const DatasetInfo& info) {
  Hasher hasher;
  for (const Path& file : info.files) {
    hasher.add(fmt::format("{} {}", std::filesystem::file_size(file),
                           std::filesystem::last_write_time(file).time_since_epoch().count()));
  }
  return hasher.hex();
}

std::string change_stamp(const DatasetInfo& info) {
  Hasher hasher;
  for (const Path& file : info.files) {
    struct stat status {};
    stat(file.c_str(), &status);
    hasher.add(
        fmt::format("{} {} {}", status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec));
  }
  return hasher.hex();
}

}  // namespace convoy
