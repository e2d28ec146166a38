// Tells which folders are splits and which are classes, by the rules in docs/datasets.md.
#pragma once

#include <string>
#include <vector>

#include "folder_tree.h"

namespace convoy {

struct SplitFolder {
  std::string name;
  const FolderTree* folder = nullptr;
  bool labelled = true;  ///< Whether its folders are classes.
};

/// At least one split, pointing into `top`. Logs the images that fall outside them. Throws
/// InputError, naming `source`.
std::vector<SplitFolder> find_splits(const FolderTree& top, const Path& source);

}  // namespace convoy
