#include "folder_layout.h"

#include <algorithm>
#include <set>

#include "convoy/base/log.h"
#include "convoy/base/text.h"
#include "convoy/data/foreign/names.h"
#include "convoy/io/text/unicode.h"

namespace convoy {
namespace {

/// The Medical Segmentation Decathlon and nnU-Net abbreviate their splits.
std::string split_name_of(const FolderTree& folder) {
  if (folder.name == "imagesTr") return "train";
  return folder.name == "imagesTs" ? "test" : folder.name;
}

bool is_named_like_split(const FolderTree& folder) {
  return is_split_name(split_name_of(folder));
}

/// Whether its folders could be classes. A lone `images` folder only holds its parent's images.
bool is_subdivided(const FolderTree& folder) {
  if (folder.folders.size() != 1) return !folder.folders.empty();
  return !is_among(lowercase(folder.folders[0].name),
                   {"images", "image", "imgs", "img", "jpegimages"});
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
  log_info("looking inside {}, the only folder with images", only.name);
  append(outside, folder.images);
  return unwrap(only, false, is_one_split, outside);
}

/// Unpacking an archive of one split gives folders such as train/train/.
const FolderTree& content_of(const FolderTree& split) {
  const bool is_doubled =
      split.images.empty() && split.folders.size() == 1 && is_named_like_split(split.folders[0]);
  return is_doubled ? content_of(split.folders[0]) : split;
}

/// Whether several folders are named like splits, and hold nearly all images. Among classes,
/// bullet_train and test_tube do not.
bool is_mostly_in_splits(const FolderTree& top) {
  size_t images = 0;
  for (const FolderTree& folder : top.folders) {
    if (is_named_like_split(folder)) images += folder.all_images().size();
  }
  return std::ranges::count_if(top.folders, is_named_like_split) > 1 &&
         images * 5 > top.all_images().size() * 4;
}

/// The folders of `top` that are splits; none where they are classes.
std::vector<SplitFolder> split_folders(const FolderTree& top, std::vector<size_t>& outside) {
  std::set<std::string> classes;
  int evident_splits = 0;
  for (const FolderTree& folder : top.folders) {
    if (!is_named_like_split(folder) || !is_subdivided(content_of(folder))) continue;
    ++evident_splits;
    for (const FolderTree& child : content_of(folder).folders)
      classes.insert(folded_form(child.name));
  }
  const auto has_classes = [&](const FolderTree& folder) {
    return std::ranges::any_of(folder.folders, [&](const FolderTree& child) {
      return classes.contains(folded_form(child.name));
    });
  };
  const auto is_split = [&](const FolderTree& folder) {
    return is_named_like_split(folder) || has_classes(folder);
  };
  // A single subdivided `train` beside `car` and `ship` is a vehicle.
  if (evident_splits < 2 && !std::ranges::all_of(top.folders, is_split) &&
      !is_mostly_in_splits(top)) {
    return {};
  }

  std::vector<SplitFolder> splits;
  for (const FolderTree& folder : top.folders) {
    const FolderTree& content = content_of(folder);
    if (is_split(folder)) {
      splits.push_back(
          {split_name_of(folder), &content, is_subdivided(content) || has_classes(content)});
    } else {
      append(outside, folder.all_images());
    }
  }
  return splits;
}

/// Turns cat/train and cat/test into train/cat and test/cat. Empty unless each class is divided so.
std::map<std::string, FolderTree> splits_inside_classes(const FolderTree& top) {
  std::map<std::string, FolderTree> splits;
  for (const FolderTree& folder : top.folders) {
    if (!folder.images.empty() || !std::ranges::all_of(folder.folders, is_named_like_split))
      return {};
    for (const FolderTree& part : folder.folders)
      splits[split_named_in(split_name_of(part))].folders.push_back(
          {folder.name, part.all_images()});
  }
  if (splits.size() < 2) splits.clear();
  return splits;
}

void sort_folders(FolderTree& parent) {
  std::ranges::sort(parent.folders, {}, &FolderTree::name);
  for (FolderTree& folder : parent.folders) sort_folders(folder);
}

}  // namespace

std::vector<size_t> FolderTree::all_images() const {
  std::vector<size_t> all = images;
  for (const FolderTree& folder : folders) append(all, folder.all_images());
  return all;
}

FolderTree tree_of_images(const std::vector<std::string>& paths) {
  std::vector<size_t> order;
  for (size_t index = 0; index < paths.size(); ++index) {
    if (!paths[index].empty()) order.push_back(index);
  }
  // Sorted paths keep each folder's files together, so a folder is either the last or a new one.
  std::ranges::stable_sort(
      order, {}, [&](size_t index) -> auto& { return paths[index]; });
  FolderTree top;
  for (const size_t index : order) {
    FolderTree* folder = &top;
    std::string_view path = paths[index];
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/')) {
      std::vector<FolderTree>& folders = folder->folders;
      const std::string_view name = path.substr(0, end);
      if (folders.empty() || folders.back().name != name) folders.push_back({std::string(name)});
      folder = &folders.back();
      path.remove_prefix(end + 1);
    }
    folder->images.push_back(index);
  }
  sort_folders(top);
  return top;
}

FolderLayout find_layout(const FolderTree& top, bool is_archive, bool is_one_split) {
  FolderLayout layout;
  const FolderTree& root = unwrap(top, is_archive, is_one_split, layout.outside);
  if (!is_one_split) layout.splits = split_folders(root, layout.outside);
  if (!is_one_split && layout.splits.empty()) layout.regrouped = splits_inside_classes(root);
  for (const auto& [name, folder] : layout.regrouped) layout.splits.push_back({name, &folder});
  if (!layout.splits.empty()) {
    append(layout.outside, root.images);
    return layout;
  }
  layout.splits.push_back({"train", &root, is_subdivided(root)});
  const auto subdivided = std::ranges::find_if(root.folders, is_subdivided);
  const auto like_split = std::ranges::find_if(root.folders, is_named_like_split);
  const char* fix =
      "; if the top folders are meant as splits, keep only folders such as train, val and test "
      "there";
  if (subdivided != root.folders.end()) {
    log_warning("taking the folder {} as one class, with all the folders in it{}", subdivided->name,
                fix);
  } else if (!is_one_split && std::ranges::count_if(root.folders, is_named_like_split) > 1) {
    log_warning("taking {} as a class{}", like_split->name, fix);
  }
  return layout;
}

}  // namespace convoy
