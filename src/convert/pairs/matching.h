// Tells by their paths which mask belongs to which image.
#pragma once

#include <string>
#include <vector>

#include "convoy/io/image/file_set.h"

namespace convoy {

/// An image or a mask.
struct PairedFile {
  FileSet* files = nullptr;
  size_t index = 0;
  std::string path;   ///< From the top of its source, in UTF-8.
  std::string split;  ///< Empty where nothing says.

  /// The words of its folders, without those that tell images from masks or name the split, and
  /// without the folders that all files share.
  std::string place;

  std::string name() const { return files->name_of(index); }
};

/// One for each of the `paths` that is not empty, in their order. They lie in the `split`, or if
/// that is empty, in those that their folders name.
std::vector<PairedFile> paired_files(FileSet& files, const std::vector<std::string>& paths,
                                     const std::string& split);

/// Of one image.
struct MaskMatch {
  std::vector<size_t> masks;  ///< All that fit it equally well.
  std::string suffix;         ///< What its stem has beyond its mask's, in lower case: "flair".
};

std::vector<MaskMatch> match_masks(const std::vector<PairedFile>& images,
                                   const std::vector<PairedFile>& masks);

/// The suffixes that stand for the channels of a case, in order. There are none where a case is one
/// file that is not numbered as nnU-Net's are.
std::vector<std::string> channel_suffixes(const std::vector<MaskMatch>& matches);

}  // namespace convoy
