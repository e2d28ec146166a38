// The formats whose libraries are large, or absent at some sites. Each is a plug-in, so that only a
// conversion that meets the format loads it.
#pragma once

#include "convoy/io/image/codec.h"
#include "convoy/io/image/file_set.h"

namespace convoy {

/// What convoy_<format>_plugin gives, for bmp, gif, nifti, tiff and webp.
struct Codec {
  Decoder decode = nullptr;

  /// These take the start of a file, with all of its header. A TIFF is like no other file.
  ImageOutline (*outline)(std::string_view start) = nullptr;
  std::string (*encode)(const Image& image, std::string_view start_of_like) = nullptr;
};

/// What convoy_archive_plugin gives.
using ArchiveOpener = std::unique_ptr<FileSet> (*)(const Path& archive);

}  // namespace convoy
