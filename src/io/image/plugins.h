// The formats whose libraries are large, or absent at some sites. Each is a plug-in, so that only a
// conversion that meets the format loads it.
#pragma once

#include "convoy/io/image/codec.h"
#include "convoy/io/image/file_set.h"

namespace convoy {

/// What convoy_<format>_plugin is, for bmp, gif, nifti, tiff and webp.
using DecoderPlugin = Decoder (*)();

/// What convoy_archive_plugin gives.
using ArchiveOpener = std::unique_ptr<FileSet> (*)(const Path& archive);

}  // namespace convoy
