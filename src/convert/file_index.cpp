#include "file_index.h"

#include <algorithm>

#include "codec.h"
#include "convoy/base/text.h"
#include "convoy/data/names.h"

namespace convoy {
namespace {

struct FileName {
  explicit FileName(std::string_view path) : folders(split(replace_all(path, "\\", "/"), '/')) {
    const std::string base = folders.empty() ? "" : folders.back();
    if (!folders.empty()) folders.pop_back();
    std::erase_if(folders, [](const std::string& name) { return name.empty() || name == "."; });
    for (std::string& folder : folders) folder = lowercase(folder);
    stem = base.substr(0, base.size() - image_extension_length(base));
    extension = lowercase(base.substr(stem.size()));
  }

  std::string key() const { return plain_spelling(stem); }

  /// Keeps a search short where thousands of folders each hold a "scan.nii".
  std::string key_in_folder() const {
    return cat(folders.empty() ? "" : folders.back(), '/', key());
  }

  int64_t folders_shared_with(const FileName& other) const {
    return std::mismatch(folders.rbegin(), folders.rend(), other.folders.rbegin(),
                         other.folders.rend())
               .first -
           folders.rbegin();
  }

  std::vector<std::string> folders;
  std::string stem;
  std::string extension;
};

}  // namespace

std::string plain_spelling(const std::string& name) {
  const bool is_number = !name.empty() && name.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? name.substr(std::min(name.find_first_not_of('0'), name.size() - 1))
                   : lowercase(name);
}

FileIndex::FileIndex(const Catalogue& catalogue, std::string_view listing)
    : items_(catalogue.items) {
  const std::string stem = Path(listing).stem();
  for (int32_t split = 0; split < catalogue.splits.size() && is_split_name(stem); ++split) {
    if (split_named_in(catalogue.splits[split]) == split_named_in(stem)) own_splits_.insert(split);
  }
  for (size_t item = 0; item < items_.size(); ++item) {
    if (items_[item].file.empty()) continue;
    const FileName name(items_[item].file);
    by_key_[name.key()].push_back(item);
    by_key_[name.key_in_folder()].push_back(item);
  }
}

std::vector<size_t> FileIndex::find(std::string_view name) const {
  const FileName wanted(name);
  auto entry = by_key_.find(wanted.folders.empty() ? wanted.key() : wanted.key_in_folder());
  if (entry == by_key_.end()) entry = by_key_.find('/' + wanted.key());
  if (entry == by_key_.end()) return {};
  std::vector<size_t> best;
  std::tuple<int64_t, bool, bool> best_fit;
  for (const size_t item : entry->second) {
    const FileName found(items_[item].file);
    const bool is_same_file =
        found.extension == wanted.extension && lowercase(found.stem) == lowercase(wanted.stem);
    if (!wanted.extension.empty() && !is_same_file) continue;
    const std::tuple fit(wanted.folders_shared_with(found),
                         own_splits_.contains(items_[item].split), found.stem == wanted.stem);
    if (!best.empty() && fit < best_fit) continue;
    if (fit > best_fit) best.clear();
    best_fit = fit;
    best.push_back(item);
  }
  return best;
}

}  // namespace convoy
