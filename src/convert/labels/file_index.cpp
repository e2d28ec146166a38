#include "file_index.h"

#include <algorithm>

#include "convoy/base/input_limits.h"
#include "convoy/base/text.h"
#include "convoy/data/foreign/names.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/text/unicode.h"

namespace convoy {
namespace {

struct FileName {
  explicit FileName(std::string_view path)
      : folders(split(replace_all(normal_form(path), "\\", "/"), '/')) {
    const std::string base = folders.back();
    folders.pop_back();
    std::erase_if(folders, [](const std::string& name) { return name.empty() || name == "."; });
    for (std::string& folder : folders) folder = folded_form(folder);
    stem = base.substr(0, base.size() - image_extension_length(base));
    extension = lowercase(base.substr(stem.size()));
  }

  /// The stem under its last `depth` folders. An empty folder stands for the top.
  std::string key(size_t depth) const {
    std::string text = plain_spelling(stem);
    for (size_t up = 1; up <= depth; ++up)
      text = fmt::format("{}/{}", up <= folders.size() ? folders[folders.size() - up] : "", text);
    return text;
  }

  int64_t folders_shared_with(const FileName& other) const {
    const auto [differing, _] = std::mismatch(folders.rbegin(), folders.rend(),
                                              other.folders.rbegin(), other.folders.rend());
    return differing - folders.rbegin();
  }

  std::vector<std::string> folders;
  std::string stem;
  std::string extension;
};

std::vector<size_t> best_fits(const FileName& wanted, const std::vector<size_t>& candidates,
                              const std::vector<Item>& items, const std::set<int32_t>& own_splits) {
  std::vector<size_t> best;
  std::tuple<int64_t, bool, bool> best_fit;
  for (const size_t item : candidates) {
    const FileName found(items[item].file);
    const bool is_same_file =
        found.extension == wanted.extension && folded_form(found.stem) == folded_form(wanted.stem);
    if (!wanted.extension.empty() && !is_same_file) continue;
    const std::tuple fit(wanted.folders_shared_with(found), own_splits.contains(items[item].split),
                         found.stem == wanted.stem);
    if (!best.empty() && fit < best_fit) continue;
    if (fit > best_fit) best.clear();
    best_fit = fit;
    best.push_back(item);
  }
  return best;
}

}  // namespace

std::string plain_spelling(const std::string& name) {
  std::string plain(trim(folded_form(name)));
  const auto are_spaces = [](char a, char b) { return a == ' ' && b == ' '; };
  plain.erase(std::unique(plain.begin(), plain.end(), are_spaces), plain.end());
  if (!is_digits(plain)) return plain;
  return plain.substr(std::min(plain.find_first_not_of('0'), plain.size() - 1));
}

FileIndex::FileIndex(const Catalogue& catalogue) : catalogue_(catalogue) {
  // Longer keys keep a search short where thousands of folders each hold an "images/scan.nii".
  constexpr size_t short_search = 8;
  std::vector<size_t> crowded;
  for (size_t item = 0; item < catalogue.items.size(); ++item) {
    if (catalogue.items[item].file.empty()) continue;
    (*by_key_)[FileName(catalogue.items[item].file).key(0)].push_back(item);
    crowded.push_back(item);
  }
  for (size_t depth = 1; !crowded.empty(); ++depth) {
    std::vector<std::pair<size_t, const std::vector<size_t>*>> deeper;
    for (const size_t item : crowded) {
      const FileName name(catalogue.items[item].file);
      std::vector<size_t>& namesakes = (*by_key_)[name.key(depth)];
      namesakes.push_back(item);
      if (name.folders.size() > depth) deeper.emplace_back(item, &namesakes);
    }
    crowded.clear();
    for (const auto& [item, namesakes] : deeper) {
      if (namesakes->size() > short_search) crowded.push_back(item);
    }
  }
}

FileIndex FileIndex::for_listing(std::string_view listing) const {
  FileIndex index = *this;
  const std::string stem = Path(listing).stem();
  const Names& splits = catalogue_.splits;
  for (int32_t split = 0; split < splits.size() && is_split_name(stem); ++split) {
    if (split_named_in(splits[split]) == split_named_in(stem)) index.own_splits_.insert(split);
  }
  return index;
}

std::vector<size_t> FileIndex::find(std::string_view name) const {
  const FileName wanted(name);
  const auto best_under = [&](const std::string& key) {
    const auto entry = by_key_->find(key);
    if (entry == by_key_->end()) return std::vector<size_t>();
    return best_fits(wanted, entry->second, catalogue_.items, own_splits_);
  };
  if (wanted.folders.empty()) return best_under(wanted.key(0));
  const size_t deepest = std::min<size_t>(wanted.folders.size(), input_limit::folder_depth);
  for (size_t depth = deepest; depth > 0; --depth) {
    std::vector<size_t> best = best_under(wanted.key(depth));
    if (!best.empty()) return best;
  }
  return best_under('/' + wanted.key(0));
}

}  // namespace convoy
