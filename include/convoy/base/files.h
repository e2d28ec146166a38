// Reading files, and publishing them so that a crash never leaves half of one.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "convoy/base/tree.h"

namespace convoy {

using Path = std::filesystem::path;

/// The whole file. Throws InputError when it cannot be read.
std::string read_file(const Path& path);

/// Empty where it cannot be read: for /proc and /sys, whose files differ between systems.
std::string read_if_present(const Path& path);

/// Sorted. None where the folder is absent or unreadable.
std::vector<Path> entries_of(const Path& folder);

/// Creates `folder` and its parents. Throws Error.
void make_folder(const Path& folder);

/// A file that appears under its name only when complete. Write to temporary(), close it, then
/// publish(). Without publish() the temporary file is removed.
class PendingFile {
 public:
  /// Creates the destination's folder if needed, and fails now if that cannot be written to.
  explicit PendingFile(Path destination);
  ~PendingFile();
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  const Path& temporary() const { return temporary_; }

  /// Flushes the file to disk and renames it over the destination.
  void publish();

 private:
  Path destination_;
  Path temporary_;
};

/// Replaces `path` atomically.
void write_file(const Path& path, std::string_view content);

/// Creates an empty file, and returns false if it exists. Of many who try at once one succeeds,
/// also on NFS and on file systems without locks.
bool create_exclusively(const Path& path);

/// Removes what PendingFiles of killed processes left. Nobody may be writing to the folder.
void remove_pending_files(const Path& folder);

/// An empty table where the file is absent. Throws InputError.
Tree read_json_file(const Path& path);
void write_json_file(const Path& path, const Tree& content);

/// Appends to `path`, creating it if needed.
void append_file(const Path& path, std::string_view content);

}  // namespace convoy
