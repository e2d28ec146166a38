// The paths of a source's images as text.
#pragma once

#include "convoy/io/image/file_set.h"

namespace convoy {

/// A path for each entry, in UTF-8 and in normal form; empty for a file that is no image. A name
/// that is not UTF-8 is read in the `encoding`. Without one, an archive's is refused with an
/// InputError, and a name on disk gets "\xNN" for such bytes, by which it can still be found.
std::vector<std::string> image_paths(const FileSet& files, const Path& source,
                                     const std::string& encoding);

}  // namespace convoy
