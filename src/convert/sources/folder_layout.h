// Tells which folders are splits and which are classes, by the rules in docs/datasets.md.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "convoy/io/image/file_set.h"

namespace convoy {

/// A folder that has images somewhere below it.
struct FolderTree {
  std::string name;
  std::vector<size_t> images;       ///< Its own, as indices of the file set's entries.
  std::vector<FolderTree> folders;  ///< Sorted by name.

  std::vector<size_t> all_images() const;
};

/// Of the `paths` that are not empty, one for each of a file set's entries.
FolderTree tree_of_images(const std::vector<std::string>& paths);

struct SplitFolder {
  std::string name;
  const FolderTree* folder = nullptr;
  bool labelled = true;  ///< Whether its folders are classes.
};

struct FolderLayout {
  std::vector<SplitFolder> splits;              ///< At least one.
  std::vector<size_t> outside;                  ///< Images that are in none of them.
  std::map<std::string, FolderTree> regrouped;  ///< Splits that are no folder of the source.
};

/// The result points into `top` and into itself, so it may be moved but not copied.
FolderLayout find_layout(const FolderTree& top, bool is_archive, bool is_one_split);

/// A path for each entry, in UTF-8 and in normal form; empty for a file that is no image. A name
/// that is not UTF-8 is read in the `encoding`. Without one, an archive's is refused with an
/// InputError, and a name on disk gets "\xNN" for such bytes, by which it can still be found.
std::vector<std::string> image_paths(const FileSet& files, const Path& source,
                                     const std::string& encoding);

/// The sorted indices of the files below `top` that are masks of others. `paths` are those that the
/// tree was made from. A name alone makes no mask, since `mask` and `label` are classes too.
std::vector<size_t> find_masks(const FolderTree& top, const std::vector<std::string>& paths);

/// Empties the paths of those `masks`, with a warning that lists them.
void leave_out_masks(const std::vector<size_t>& masks, std::vector<std::string>& paths);

}  // namespace convoy
