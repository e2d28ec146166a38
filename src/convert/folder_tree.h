// Listing folders. Hidden entries and __MACOSX are passed over, and links are followed.
#pragma once

#include <string>
#include <vector>

#include "convoy/base/files.h"

namespace convoy {

/// Sorted by name. Throws InputError.
std::vector<std::filesystem::directory_entry> list_folder(const Path& folder);

/// A folder that has images somewhere below it. Paths are relative to the top, and sorted.
struct FolderTree {
  std::string name;
  std::vector<std::string> images;
  std::vector<FolderTree> folders;

  /// Its own images, then those of its folders.
  std::vector<std::string> all_images() const;
};

/// Logs the other files, and the folders without images. Throws InputError.
FolderTree scan_for_images(const Path& top);

/// Up to `count` bytes from a file's start. Throws InputError with only the cause.
std::string read_start(const Path& file, int64_t count);

/// File names need not be UTF-8, but a dataset's text must be. Other bytes become "\xNN".
std::string as_utf8(std::string_view name);

}  // namespace convoy
