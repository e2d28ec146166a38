#include "folder_layout.h"

#include <algorithm>
#include <array>
#include <set>

#include "convoy/base/log.h"
#include "convoy/base/text.h"
#include "utf8.h"

namespace convoy {
namespace {

constexpr std::array<std::string_view, 9> split_words{
    "train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"};

bool is_named_like_split(const FolderTree& folder) {
  return is_split_name(folder.name);
}

/// Whether its folders could be classes. A lone `images` folder only holds its parent's images.
bool is_subdivided(const FolderTree& folder) {
  if (folder.folders.size() == 1) return lowercase(folder.folders[0].name) != "images";
  return !folder.folders.empty();
}

void append_to(std::vector<size_t>& all, const std::vector<size_t>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

/// Steps into folders that only wrap the data. At the top of an archive, any lone folder does.
const FolderTree& unwrap(const FolderTree& folder, bool is_archive, bool is_one_split,
                         std::vector<size_t>& outside) {
  if (folder.folders.size() != 1) return folder;
  const FolderTree& only = folder.folders[0];
  const bool wraps = is_named_like_split(only)
                         ? is_one_split
                         : is_subdivided(only) || (is_archive && folder.images.empty());
  if (!wraps) return folder;
  log_info(cat("looking inside ", only.name, ", the only folder with images"));
  append_to(outside, folder.images);
  return unwrap(only, false, is_one_split, outside);
}

/// The folders of `top` that are splits; none where they are classes.
std::vector<SplitFolder> split_folders(const FolderTree& top, std::vector<size_t>& outside) {
  std::set<std::string> classes;
  int evident_splits = 0;
  for (const FolderTree& folder : top.folders) {
    if (!is_named_like_split(folder) || !is_subdivided(folder)) continue;
    ++evident_splits;
    for (const FolderTree& child : folder.folders) classes.insert(child.name);
  }
  const auto is_class = [&](const FolderTree& child) { return classes.contains(child.name); };
  const auto is_split = [&](const FolderTree& folder) {
    return is_named_like_split(folder) || std::ranges::any_of(folder.folders, is_class);
  };
  // A single subdivided `train` beside `car` and `ship` is a vehicle.
  if (evident_splits < 2 && !std::ranges::all_of(top.folders, is_split)) return {};

  std::vector<SplitFolder> splits;
  for (const FolderTree& folder : top.folders) {
    if (is_split(folder)) {
      const bool labelled = is_subdivided(folder) || std::ranges::any_of(folder.folders, is_class);
      splits.push_back({as_utf8(folder.name), &folder, labelled});
    } else {
      append_to(outside, folder.all_images());
    }
  }
  return splits;
}

FolderTree& folder_named(FolderTree& parent, std::string_view name) {
  const auto place = std::ranges::lower_bound(parent.folders, name, {}, &FolderTree::name);
  if (place != parent.folders.end() && place->name == name) return *place;
  return *parent.folders.insert(place, {std::string(name)});
}

}  // namespace

std::vector<size_t> FolderTree::all_images() const {
  std::vector<size_t> all = images;
  for (const FolderTree& folder : folders) append_to(all, folder.all_images());
  return all;
}

FolderTree tree_of_images(const FileSet& files) {
  FolderTree top;
  for (size_t index = 0; index < files.entries().size(); ++index) {
    if (!files.entries()[index].is_image) continue;
    FolderTree* folder = &top;
    std::string_view path = files.entries()[index].path;
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/')) {
      folder = &folder_named(*folder, path.substr(0, end));
      path.remove_prefix(end + 1);
    }
    folder->images.push_back(index);
  }
  return top;
}

bool is_split_name(std::string_view name) {
  std::string words = lowercase(name);
  std::ranges::replace_if(
      words, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
  return std::ranges::any_of(split(words, ' '), [](const std::string& word) {
    return std::ranges::find(split_words, word) != split_words.end();
  });
}

FolderLayout find_layout(const FolderTree& top, bool is_archive, bool is_one_split) {
  FolderLayout layout;
  const FolderTree& root = unwrap(top, is_archive, is_one_split, layout.outside);
  if (!is_one_split) layout.splits = split_folders(root, layout.outside);
  if (!layout.splits.empty()) {
    append_to(layout.outside, root.images);
    return layout;
  }
  layout.splits.push_back({"train", &root, is_subdivided(root)});
  const auto subdivided = std::ranges::find_if(root.folders, is_subdivided);
  if (subdivided != root.folders.end()) {
    log_warning(cat("taking ", subdivided->name, " as one class, with all the folders in it; for ",
                    "splits, have only folders such as train, val and test at the top"));
  }
  return layout;
}

}  // namespace convoy
