#include "shards.h"

#include <fnmatch.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "convoy/base/error.h"
#include "convoy/base/files.h"
#include "convoy/base/input_limits.h"
#include "convoy/data/preprocessing.h"
#include "convoy/data/staging.h"
#include "foreign/array_names.h"

namespace convoy {
namespace {

bool is_glob(const Path& path) {
  return path.string().find_first_of("*?[") != std::string::npos && !is_present(path);
}

/// A name that exists is never a pattern, so folders may have brackets in theirs.
std::vector<Path> matches_of(const Path& pattern) {
  if (!is_glob(pattern)) return {pattern};
  std::vector<Path> found;
  for (const Path& folder : matches_of(pattern.parent_path())) {
    for (const Path& entry : entries_of(folder.empty() ? "." : folder)) {
      if (fnmatch(pattern.filename().c_str(), entry.filename().c_str(), FNM_PERIOD) != 0) continue;
      found.push_back(folder / entry.filename());
    }
  }
  return found;
}

/// Caffe's lists are relative to the folder that it ran in, so that is tried too.
std::vector<Path> files_listed_in(const Path& list) {
  std::vector<Path> files;
  const std::string text = read_file(list, input_limit::list_file_bytes);
  for (const std::string& line : split(replace_all(text, "\xef\xbb\xbf", ""), '\n')) {
    const Path named = trim(line);
    if (named.empty() || line.starts_with('#')) continue;
    const Path beside = list.parent_path() / named;
    if (!is_present(beside) && !is_present(named)) {
      throw InputError(
          "{} lists '{}', but there is no such file, neither from the list's folder nor from the "
          "current one",
          list, named);
    }
    files.push_back(is_present(beside) ? beside : std::filesystem::absolute(named));
  }
  if (files.empty()) throw InputError("{} lists no files; give one HDF5 file a line", list);
  return files;
}

std::vector<std::string> splits_meant(const h5::File& file, const DatasetLocation& location) {
  if (!location.inputs.empty()) return {location.split};
  if (!location.split.starts_with("not-fold")) return {choose_split(file, location)};
  const std::string held_out = choose_split(file, location.split.substr(std::strlen("not-")));
  std::vector<std::string> folds = filtered(split_names(file), [&](const std::string& name) {
    return name != held_out && name.starts_with("fold") && is_digits(name.substr(4));
  });
  if (folds.empty())
    file.place().fail("its only fold is {}, which leaves none to train on", held_out);
  return folds;
}

/// The user named only the main file, so its shards must lie in its folder or below.
Path shard_name(const h5::Array& list, const Tree& entry) {
  Path name = entry.is(Tree::Kind::text) ? entry.text() : "";
  if (name.has_filename() && h5::leads_down(name)) return name;
  list.place().fail(
      "it must name files in its own folder, but has {}; name other files in the job, as a list",
      entry.describe());
}

/// Where the main file is a symbolic link, its shards lie beside its target, or beside the link.
Path shard_beside(const Path& main_file, const Path& name) {
  const Path beside_target = link_target(main_file).parent_path() / name;
  return is_present(beside_target) ? beside_target : main_file.parent_path() / name;
}

/// Follows the file's own list of shards, where it has one.
void add_shards(const h5::File& file, DatasetLocation location,
                std::vector<DatasetLocation>& shards) {
  for (const std::string& split : splits_meant(file, location)) {
    location.split = split;
    if (!location.inputs.empty() || !file.has_array(split + "/shards")) {
      shards.push_back(location);
      continue;
    }
    const h5::Array list = file.array(split + "/shards");
    const Tree names = list.read_list();
    if (names.items().empty()) file.place().fail("/{}/shards names no files", split);
    for (const Tree& name : names.items()) {
      shards.emplace_back(location).file = shard_beside(location.file, shard_name(list, name));
    }
  }
}

void require_prepared_alike(const PreparedData& file, const PreparedData& first) {
  std::string difference = preprocessing_difference(file, first);
  if (difference.empty()) difference = mask_difference(file, first);
  if (difference.empty()) return;
  throw InputError(
      "{}, so they cannot be read as one dataset; convert them alike. A run that has trained on "
      "both must then start again, in a new --run-dir",
      difference);
}

void require_distinct(const std::vector<DatasetLocation>& shards) {
  std::set<std::string> seen;
  for (const DatasetLocation& shard : shards) {
    std::error_code absent;
    const Path file = std::filesystem::weakly_canonical(shard.file, absent);
    if (seen.insert(fmt::format("{}:{}:{}", file, shard.split, shard.inputs)).second) continue;
    throw InputError(
        "{} is named twice, so an epoch would repeat its rows; name a sharded dataset by its main "
        "file alone",
        shard.file);
  }
}

}  // namespace

std::vector<Path> list_files(const Path& path) {
  const std::string ending = lowercase(path.extension().string());
  if (ending == ".txt" || ending == ".list" || ending == ".lst") return files_listed_in(path);
  std::vector<Path> files = matches_of(path);
  if (files.empty()) throw InputError("no file matches {}", path);
  std::ranges::sort(
      files, [](const Path& a, const Path& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return files;
}

std::vector<DatasetLocation> find_shards(const std::vector<DatasetLocation>& parts,
                                         const Path& copies) {
  std::vector<DatasetLocation> shards;
  PreparedData first_prepared;
  for (const DatasetLocation& part : parts) {
    const size_t first = shards.size();
    for (const Path& file : list_files(part.file)) {
      DatasetLocation one = part;
      one.file = file;
      const h5::File opened = open_dataset_file(file);
      const PreparedData prepared{file.filename(), preprocessing_record(opened)};
      if (shards.empty()) first_prepared = prepared;
      require_prepared_alike(prepared, first_prepared);
      add_shards(opened, one, shards);
      if (!part.split.empty() || shards.back().split == shards[first].split) continue;
      throw InputError(
          "{} matches the split '{}' of {} and the split '{}' of {}; name only the files of one "
          "split",
          part.file, shards[first].split, shards[first].file, shards.back().split, file);
    }
  }
  require_distinct(shards);
  for (DatasetLocation& shard : shards) {
    if (!copies.empty()) shard.file = copy_of(shard.file, copies);
  }
  return shards;
}

void require_same_classes(const DatasetInfo& first, const DatasetInfo& other) {
  if (other.classes == first.classes) return;
  throw InputError(
      "{} names other classes than {}, so their labels do not match; convert them together",
      other.name, first.name);
}

// A shard has up to four arrays, and a job has up to three datasets.
bool has_descriptors_for(int64_t shards) {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && std::cmp_less_equal(shards, limit.rlim_cur / 16);
}

}  // namespace convoy
