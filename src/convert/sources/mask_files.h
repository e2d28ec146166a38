// Tells segmentation masks from images by their paths, so that convert takes no mask for a sample.
#pragma once

#include "folder_layout.h"

namespace convoy {

/// The sorted indices of the files below `top` that are masks of others. `paths` are those that the
/// tree was made from. A name alone makes no mask, since `mask` and `label` are classes too.
std::vector<size_t> find_masks(const FolderTree& top, const std::vector<std::string>& paths);

}  // namespace convoy
