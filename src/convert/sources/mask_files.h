// Tells segmentation masks from images by their paths, by the rules in docs/converting.md.
#pragma once

#include "folder_layout.h"

namespace convoy {

/// The sorted indices of the files below `top` that are masks of others. `paths` are those that the
/// tree was made from. A name alone makes no mask, since `mask` and `label` are classes too.
std::vector<size_t> find_masks(const FolderTree& top, const std::vector<std::string>& paths);

}  // namespace convoy
