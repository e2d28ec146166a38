#include "folder_layout.h"

#include <algorithm>
#include <array>
#include <set>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "source.h"

namespace convoy {
namespace {

constexpr std::array<std::string_view, 9> split_words{
    "train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"};

/// "train", "Test", "val2014" and "seg_train" are.
bool is_named_like_split(const FolderTree& folder) {
  std::string words = lowercase(folder.name);
  std::ranges::replace_if(
      words, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
  return std::ranges::any_of(split(words, ' '), [](const std::string& word) {
    return std::ranges::find(split_words, word) != split_words.end();
  });
}

/// Whether its folders could be classes. A lone `images` folder only holds its parent's images.
bool is_subdivided(const FolderTree& folder) {
  if (folder.folders.size() == 1) return lowercase(folder.folders[0].name) != "images";
  return !folder.folders.empty();
}

/// Steps into folders that only wrap the data, as unpacking an archive leaves them.
const FolderTree& unwrap(const FolderTree& folder, std::vector<std::string>& left_out) {
  if (folder.folders.size() != 1) return folder;
  const FolderTree& only = folder.folders[0];
  if (is_named_like_split(only) || !is_subdivided(only)) return folder;
  log_info(cat("looking inside ", only.name, ", the only folder with images"));
  left_out.insert(left_out.end(), folder.images.begin(), folder.images.end());
  return unwrap(only, left_out);
}

/// The folders of `top` that are splits; none where they are classes.
std::vector<SplitFolder> split_folders(const FolderTree& top, std::vector<std::string>& left_out) {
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
  if (evident_splits < (std::ranges::all_of(top.folders, is_split) ? 1 : 2)) return {};

  std::vector<SplitFolder> splits;
  for (const FolderTree& folder : top.folders) {
    if (is_split(folder)) {
      const bool labelled = is_subdivided(folder) || std::ranges::any_of(folder.folders, is_class);
      splits.push_back({as_utf8(folder.name), &folder, labelled});
    } else {
      for (std::string& image : folder.all_images()) left_out.push_back(std::move(image));
    }
  }
  return splits;
}

void check_class_folders(const FolderTree& top, const Path& source) {
  if (top.folders.empty() && top.images.empty()) {
    throw InputError(cat(source, " holds no images and no IDX files (such as ",
                         "train-images-idx3-ubyte.gz); unpack any archives first"));
  }
  if (top.folders.empty()) {
    throw InputError(cat(source, " holds images but no class folders; put each image in a folder ",
                         "named after its class"));
  }
  if (std::ranges::all_of(top.folders, is_named_like_split)) {
    throw InputError(
        cat("the folders in ", source, ", such as ", top.folders[0].name,
            ", are named like splits but hold no class folders; sort their images into ",
            "class folders or, if they are classes, move them into a folder `train`"));
  }
  const auto subdivided = std::ranges::find_if(top.folders, is_subdivided);
  if (subdivided == top.folders.end()) return;
  log_warning(cat("taking ", subdivided->name, " as one class, with all the folders in it; for ",
                  "splits, have only folders such as train, val and test at the top"));
}

}  // namespace

std::vector<SplitFolder> find_splits(const FolderTree& top, const Path& source) {
  std::vector<std::string> left_out;
  const FolderTree& root = unwrap(top, left_out);
  std::vector<SplitFolder> splits = split_folders(root, left_out);
  if (splits.empty()) {
    check_class_folders(root, source);
    splits.push_back({"train", &root});
  } else {
    left_out.insert(left_out.end(), root.images.begin(), root.images.end());
  }
  for (const SplitFolder& split : splits) {
    if (split.name == "classes") {
      throw InputError(cat("a split cannot be named 'classes'; rename that folder in ", source));
    }
    if (split.labelled) {
      left_out.insert(left_out.end(), split.folder->images.begin(), split.folder->images.end());
    } else {
      log_warning(cat("the split ", split.name, " has no class folders, so it gets no labels"));
    }
  }
  report_left_out("images that are in no class folder", left_out);
  return splits;
}

}  // namespace convoy
