// Single image files, for scoring and for showing.
#pragma once

#include "convoy/base/files.h"
#include "convoy/base/picture.h"
#include "convoy/io/image/image.h"

namespace convoy {

/// `image` is flat, and has 8 or 16 bits.
Picture picture_of(const Image& image);
/// Rounds the picture to 8 bits.
Image image_of(const Picture& picture);

/// Reads an 8-bit or 16-bit image of any format that `convert` reads, blended over white. Throws
/// InputError.
Picture read_picture(const Path& file);

/// The images in a folder and below it, as sorted paths from there. Throws InputError without any.
std::vector<Path> list_pictures(const Path& folder);

/// The picture is grey or RGB. The file appears only when it is complete.
void write_png(const Path& file, const Picture& picture);

}  // namespace convoy
