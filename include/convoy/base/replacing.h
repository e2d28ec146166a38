// What a file keeps when a PendingFile replaces it: the symbolic links to it, and who may use it.
#pragma once

#include <sys/types.h>

#include "convoy/base/files.h"

namespace convoy {

/// The file that a symbolic link leads to, which need not exist; any other path as it is. Throws
/// InputError for links that form a circle.
Path link_target(Path path);

/// Gives `file` the mode, owner, group and ACL of `replaced`, if that exists, and `more_mode` too.
/// Where the group cannot be kept, no other group gets its rights.
void take_over_access(const Path& file, const Path& replaced, mode_t more_mode);

}  // namespace convoy
