// Cases that have a file for each channel, such as "case_0000.nii.gz" or "case_flair.nii.gz".
#pragma once

#include <string>
#include <vector>

#include "convoy/io/image/image.h"

namespace convoy {

/// What divides a case's name from a suffix.
constexpr const char* suffix_separators = "_-. ";

/// A path's last part, without an image's ending.
std::string_view stem_of(std::string_view path);

/// Whether it is nnU-Net's number of a channel, such as "0001".
bool is_channel_number(std::string_view suffix);

struct FileGroup {
  std::string name;           ///< The files' path without the suffix: "imagesTr/case.nii.gz".
  std::vector<size_t> files;  ///< Indices of the paths, in the order of the channels.
  std::string problem;        ///< Why these are no whole case; else empty.
};

/// Groups the files of one folder whose stems differ only in the `suffixes`, which are in lower
/// case. A file without any of them is a case of its own. A case whose files are named by their
/// suffixes alone, as in "17/t1.nii", takes its folder's name, which at the top is `top_name`.
std::vector<FileGroup> group_by_suffix(const std::vector<std::string>& paths,
                                       const std::vector<std::string>& suffixes,
                                       const std::string& top_name = "case");

/// How the pixels of `other` fail to lie on those of `image`, as in "is 4x5, and not 4x4". It is
/// empty where they do.
std::string misalignment(const ImageOutline& image, const ImageOutline& other);

/// Whether the file is a NumPy array, which does not say what its axes are.
bool is_array_file(std::string_view path);

/// An array of three large axes is decoded as a volume. If either its first or its last axis has
/// the extent `channels`, this makes it a flat image with those. Any other stays as it is.
Image with_axis_as_channels(Image array, int64_t channels);

/// The outline of the files' channels in one image. Throws InputError, with only the cause, unless
/// they are aligned. `names` has one for each file.
ImageOutline joined_outline(const std::vector<ImageOutline>& files,
                            const std::vector<std::string>& names);

/// That image. The `files` have no transparency.
Image joined_channels(std::vector<Image> files, const std::vector<std::string>& names);

}  // namespace convoy
