#include "dataset_files.h"

#include <sys/stat.h>

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/units.h"
#include "foreign/locate.h"

namespace convoy {
namespace {

Path shard_path(const Path& path, const std::string& split, size_t index) {
  return path.parent_path() /
         fmt::format("{}.{}-{:05}{}", path.stem(), split, index, path.extension());
}

/// The shards of an earlier conversion to `path`, whose main file is now at `main_file`.
std::vector<Path> shard_files_of(const Path& path, const Path& main_file) {
  std::vector<Path> files;
  try {
    const h5::File file = h5::File::open(main_file);
    for (const std::string& split : file.children()) {
      if (!file.has_array(split + "/shards")) continue;
      const int64_t count = element_count(file.array(split + "/shards").shape());
      for (int64_t index = 0; index < count; ++index)
        files.push_back(shard_path(path, split, index));
    }
  } catch (const InputError&) {  // What is absent or no dataset has no shards.
    return {};
  }
  return files;
}

/// Where a killed conversion had begun to replace a dataset in shards, puts that back. Where it had
/// all but finished, removes it.
void settle_replacement(const Path& path) {
  const bool was_replaced = std::filesystem::exists(path);
  std::vector<Path> files = shard_files_of(path, PendingFile::set_aside(path));
  files.push_back(path);
  for (const Path& file : files) {
    const Path aside = PendingFile::set_aside(file);
    if (was_replaced) {
      std::filesystem::remove(aside);
    } else if (std::filesystem::exists(aside)) {
      std::filesystem::rename(aside, link_target(file));
    }
  }
}

/// What a killed conversion to `path` left can be as large as the dataset.
void remove_leftovers(const Path& path, const std::vector<std::string>& splits) {
  remove_abandoned_files(path.parent_path(), [&](const std::string& name) {
    const int64_t index = leading_integer(name.substr(name.rfind('-') + 1));
    return name == path.filename() || std::ranges::any_of(splits, [&](const std::string& split) {
             return name == shard_path(path, split, index).filename();
           });
  });
}

/// Returns the file that `path` leads to, since the shards belong beside that.
Path cleared_target(const Path& path, const std::vector<std::string>& splits) {
  Path target = link_target(path);
  settle_replacement(target);
  remove_leftovers(target, splits);
  return target;
}

/// Each shard holds `fixed` bytes and those of its rows, up to `most`.
std::vector<Range> rows_of_shards(int64_t rows, int64_t fixed, int64_t most,
                                  const std::function<int64_t(int64_t)>& bytes_of) {
  std::vector<Range> shards(1);
  int64_t used = fixed;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t bytes = bytes_of(row);
    if (fixed + bytes > most) {
      throw InputError("even a shard with only one row would take {}; raise --max-shard-size",
                       format_bytes(fixed + bytes));
    }
    if (used + bytes > most) {
      shards.push_back({row, row});
      used = fixed;
    }
    used += bytes;
    ++shards.back().end;
  }
  return shards;
}

}  // namespace

int64_t text_bytes(std::span<const std::string> texts) {
  int64_t bytes = 0;
  for (const std::string& text : texts) bytes += bytes_per_text + 2 * std::ssize(text);
  return bytes;
}

// Noise grows a little when it is deflated, and each chunk has an entry in an index.
int64_t deflated_bytes(int64_t bytes, int64_t chunks) {
  return bytes + bytes / 1000 + 192 * chunks;
}

DatasetFiles::DatasetFiles(const Path& path, const DatasetHeader& header,
                           const std::vector<std::string>& splits, int64_t format_version)
    : path_(cleared_target(path, splits)),
      header_(header),
      format_version_(format_version),
      pending_(path_),
      file_(create_file(pending_, path_)) {}

h5::File DatasetFiles::create_file(const PendingFile& pending, const Path& path) const {
  h5::File file = h5::File::create(pending.temporary(), path);
  file.set_attribute("format_version", format_version_);
  file.set_attribute("preprocessing", to_json(header_.preprocessing));
  if (!header_.classes.empty()) file.make_text_array("classes", header_.classes);
  if (!header_.vocabulary.empty()) file.make_text_array("vocabulary", header_.vocabulary);
  return file;
}

std::vector<std::pair<Range, Path>> DatasetFiles::list_shards(
    const std::string& split, int64_t rows, int64_t fixed_bytes,
    const std::function<int64_t(int64_t)>& bytes_of) {
  constexpr int64_t file_bytes = 32 << 10;
  const int64_t fixed = file_bytes + fixed_bytes + text_bytes(header_.classes);
  const std::vector<Path> earlier = shard_files_of(path_, path_);
  std::vector<std::pair<Range, Path>> shards;
  std::vector<std::string> names;
  for (const Range part : rows_of_shards(rows, fixed, header_.max_shard_bytes, bytes_of)) {
    const Path shard = shard_path(path_, split, shards.size());
    if (std::filesystem::exists(shard) && !is_among(shard, earlier)) {
      throw InputError("{} exists, and is not a shard of {}; remove or rename it", shard, path_);
    }
    shards.emplace_back(part, shard);
    names.push_back(shard.filename());
  }
  file_.make_group(split).make_text_array("shards", names);
  return shards;
}

h5::File& DatasetFiles::create_shard(const Path& shard) {
  auto& [pending, file] = shards_[shard];
  pending = std::make_unique<PendingFile>(shard);
  // A private dataset's rows must not move into a new shard that others can read.
  if (!std::filesystem::exists(shard)) {
    take_over_access(pending->temporary(), path_, S_IRUSR | S_IWUSR);
  }
  file = std::make_unique<h5::File>(create_file(*pending, shard));
  return *file;
}

void DatasetFiles::close_shard(const Path& shard) {
  const auto& [pending, file] = shards_.at(shard);
  file->close();
  h5::seal(pending->temporary(), shard);
}

void DatasetFiles::update_record() {
  file_.set_attribute("preprocessing", to_json(header_.preprocessing));
}

void DatasetFiles::publish(const std::string& content_hash) {
  file_.set_attribute(content_hash_attribute, content_hash);
  file_.close();
  h5::seal(pending_.temporary(), path_);
  // The main file goes first and comes last, so that it never names another conversion's shards.
  std::vector<Path> earlier = shard_files_of(path_, path_);
  if (!earlier.empty()) earlier.insert(earlier.begin(), path_);
  std::vector<PendingFile*> files;
  for (const auto& [name, shard] : shards_) files.push_back(shard.pending.get());
  files.push_back(&pending_);
  PendingFile::publish_together(files, earlier);
}

}  // namespace convoy
