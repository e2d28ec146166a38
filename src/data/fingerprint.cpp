#include "convoy/data/fingerprint.h"

#include <sys/stat.h>

#include <algorithm>

#include "convoy/base/hash.h"
#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/base/text.h"
#include "convoy/base/units.h"
#include "convoy/data/windows.h"
#include "visit_rows.h"

namespace convoy {
namespace {

constexpr int64_t most_small_bytes = 256 << 20;

/// Reading more could take much of a job's walltime.
constexpr int64_t most_hashed_bytes = int64_t{256} << 30;

constexpr int64_t sampled_rows = 32;

/// A large dataset's fingerprint is its sampled one, this, and 32 digits.
constexpr std::string_view content_marker = ", content ";

/// Hashes the bytes of `fields` in one row, in that order.
void hash_row(Hasher& hasher, const Fields& fields, const RowBuffer& buffer, int64_t place) {
  for (const Field& field : fields) hasher.add(buffer.find(field.name, place), field.bytes());
}

void hash_rows(Hasher& hasher, Dataset& dataset, const Fields& fields) {
  visit_rows(dataset, fields, [&](int64_t, const RowBuffer& buffer, int64_t place) {
    hash_row(hasher, fields, buffer, place);
  });
}

/// Those that DatasetInfo::stored_hash covers: the image, the tokens, or else the named arrays.
Fields hashed_fields_of(const DatasetInfo& info) {
  return info.has_only_arrays() ? info.arrays : Fields{info.fields()[0]};
}

/// All the others.
Fields target_fields_of(const DatasetInfo& info) {
  const Fields all = info.fields();
  return {all.begin() + std::ssize(hashed_fields_of(info)), all.end()};
}

Hasher hasher_of_names(const DatasetInfo& info) {
  Hasher hasher;
  for (const std::string& name : info.classes) hasher.add(name);
  if (info.vocabulary > 0) hasher.add(info.vocabulary_hash);
  return hasher;
}

std::string describe_row(const DatasetInfo& info) {
  if (info.has_only_arrays()) return describe_fields(info.arrays);
  return fmt::format("{} {}", format_shape(info.image_shape), name_of(info.pixel_type));
}

std::string format_fingerprint(const DatasetInfo& info, const Hasher& hasher) {
  return fmt::format("{} samples of {}, hash {}{}", info.rows, describe_row(info), hasher.hex(),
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
  hash_rows(hasher, dataset, dataset.info().fields());
  return format_fingerprint(dataset.info(), hasher);
}

/// `targets` has hashed each row's extra and label.
std::string with_content(const std::string& sampled, Hasher& targets, const RowsHash& images) {
  targets.add(images.hex());
  return fmt::format("{}{}{}", sampled, content_marker, targets.hex());
}

std::string fingerprint_from_stored_hash(Dataset& dataset, const RowsHash& images) {
  Hasher targets;
  const Fields fields = target_fields_of(dataset.info());
  if (!dataset.info().has_only_arrays()) hash_rows(targets, dataset, fields);
  return with_content(sampled_fingerprint(dataset), targets, images);
}

/// The sample is taken on the way, so that each chunk is decoded once.
std::string fingerprint_from_rows(Dataset& dataset) {
  constexpr int64_t most_page_cache_bytes = int64_t{1} << 30;
  const DatasetInfo& info = dataset.info();
  log_info("reading all {} of {} to hash it", format_bytes(info.bytes()), info.name);
  if (info.bytes() > most_page_cache_bytes) dataset.bypass_page_cache();
  const std::vector<int64_t> sample = rows_to_sample(info.rows);
  const Fields all = info.fields();
  const Fields hashed_fields = hashed_fields_of(info);
  const Fields target_fields = target_fields_of(info);
  Hasher sampled = hasher_of_names(info);
  Hasher targets;
  RowsHash images;
  ProgressBar progress("hashing", info.rows);
  visit_rows(dataset, all, [&](int64_t row, const RowBuffer& rows, int64_t place) {
    if (std::ranges::binary_search(sample, row)) hash_row(sampled, all, rows, place);
    for (const Field& field : hashed_fields) {
      images.add(row, std::span(rows.find(field.name, place), field.bytes()));
    }
    if (!info.has_only_arrays()) hash_row(targets, target_fields, rows, place);
    progress.update(row);
  });
  return with_content(format_fingerprint(info, sampled), targets, images);
}

/// It has the size and the middle of some cases, so it does not depend on how a job cuts them.
std::string sampled_fingerprint_of(StoredCases& cases) {
  constexpr int64_t most_side = 16;
  const CaseFormat& format = cases.format();
  Hasher hasher = hasher_of_names(cases.info());
  std::vector<std::byte> values;
  for (const int64_t index : rows_to_sample(cases.count())) {
    const Extents& extents = cases.at(index).extents;
    Box middle;
    for (size_t axis = 0; axis < 3; ++axis) {
      middle.size[axis] = std::min(extents[axis], most_side);
      middle.corner[axis] = (extents[axis] - middle.size[axis]) / 2;
    }
    hasher.add(&extents, sizeof extents);
    values.resize(positions_in(middle.size) * format.pixel_bytes());
    cases.read_image(index, middle, values.data());
    hasher.add(values.data(), std::ssize(values));
    if (format.extra.name.empty()) continue;
    values.resize(positions_in(middle.size) * format.extra_bytes());
    cases.read_extra(index, middle, values.data());
    hasher.add(values.data(), std::ssize(values));
  }
  return format_fingerprint(cases.info(), hasher);
}

std::string fingerprint_of(StoredCases& cases, HashSource source) {
  const int64_t most_read_bytes = source == HashSource::rows ? most_hashed_bytes : most_small_bytes;
  return fmt::format("{}{}{}", sampled_fingerprint_of(cases), content_marker,
                     cases.content_hash(cases.info().bytes() <= most_read_bytes));
}

std::string without_content(std::string text) {
  const size_t found = text.find(content_marker);
  return found == std::string::npos ? text : text.erase(found, content_marker.size() + 32);
}

}  // namespace

std::string sampled_fingerprint(Dataset& given) {
  Dataset& dataset = without_windows(given);
  if (dataset.cases() != nullptr) return sampled_fingerprint_of(*dataset.cases());
  Hasher hasher = hasher_of_names(dataset.info());
  const std::vector<int64_t> sample = rows_to_sample(dataset.info().rows);
  const Fields fields = dataset.info().fields();
  const RowRuns runs = [&](int64_t index) {
    return index < std::ssize(sample) ? Range{sample[index], sample[index] + 1} : Range();
  };
  visit_rows(dataset, runs, 1, fields, [&](int64_t, const RowBuffer& buffer, int64_t place) {
    hash_row(hasher, fields, buffer, place);
  });
  return format_fingerprint(dataset.info(), hasher);
}

std::string fingerprint(Dataset& given, HashSource source) {
  Dataset& dataset = without_windows(given);
  if (dataset.cases() != nullptr) return fingerprint_of(*dataset.cases(), source);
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
  if (info.case_bytes > 0 && !info.stored_hash && !info.files.empty()) return info.case_bytes;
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
