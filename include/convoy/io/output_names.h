// An output's name must not promise a format that the command does not write.
#pragma once

#include "convoy/base/files.h"

namespace convoy {

/// Throws InputError if `output` has a suffix other than the lower-case `suffixes`. A number after
/// a dot, as in "lr-0.1", is no suffix. `format` names what the command writes.
void require_suffix(const Path& output, const std::vector<std::string>& suffixes,
                    const std::string& format);

/// Throws InputError if `output` exists, unless it may be replaced by `force`.
void require_new_file(const Path& output, bool force);

/// Throws InputError unless `folder` is new or empty, since earlier files would pass for part of
/// this output, or if a new one is named like a file. `files` lists the suffixes that -o also
/// takes.
void require_empty_folder(const Path& folder, const std::string& files);

/// The file for one of `count` pictures in `folder`, such as 007.png, so that names sort by number.
Path numbered_png(const Path& folder, int64_t index, int64_t count);

}  // namespace convoy
