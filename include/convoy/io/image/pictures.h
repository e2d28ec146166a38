// Single image files, for scoring and for showing.
#pragma once

#include "convoy/base/files.h"
#include "convoy/base/picture.h"

namespace convoy {

/// An 8-bit or 16-bit image of any format that `convert` reads, blended over white. Throws
/// InputError.
Picture read_picture(const Path& file);

/// The images in a folder and below it, as sorted paths from there. Throws InputError without any.
std::vector<Path> list_pictures(const Path& folder);

/// Grey or RGB, atomically.
void write_png(const Path& file, const Picture& picture);

}  // namespace convoy
