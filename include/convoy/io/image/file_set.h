// The files of a folder or an archive. Hidden ones are passed over, and links are followed.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "convoy/base/shape.h"
#include "convoy/io/stream.h"

namespace convoy {

struct FileEntry {
  std::string path;       ///< From the top, as the file system or the archive spells it.
  int64_t position = 0;   ///< In an archive, where links share their target's.
  bool is_image = false;  ///< By its name or its content.

  std::string folder() const { return Path(path).parent_path(); }
};

class FileSet {
 public:
  virtual ~FileSet() = default;

  /// In the order of their positions.
  const std::vector<FileEntry>& entries() const { return entries_; }

  /// An archive has one open file at a time, and going back to an earlier one starts it afresh. Any
  /// thread may open a folder's files.
  virtual bool is_archive() const = 0;

  /// Throws InputError with only the cause.
  virtual std::unique_ptr<Stream> open(size_t index) = 0;

  /// Where a zip holds the file's bytes as they are. They can be read there in any order, but
  /// without their checksum.
  virtual std::optional<Range> stored_at(size_t /*index*/) const { return {}; }

  /// For messages: "data/x.npy", or "x.npy in data.zip".
  virtual std::string name_of(size_t index) const = 0;

 protected:
  std::vector<FileEntry> entries_;
};

/// These throw InputError.
std::unique_ptr<FileSet> open_folder(const Path& folder);
std::unique_ptr<FileSet> open_archive(const Path& archive);
std::unique_ptr<FileSet> open_files(const std::vector<Path>& files);

/// Whether a file starts as a zip or tar archive does, or as a tar that is packed but not by gzip.
bool starts_archive(std::string_view start);

/// Also what operating systems, file servers and office programs leave among people's files.
bool is_hidden_name(std::string_view name);

/// The last part of a path.
std::string_view base_name(std::string_view path);

}  // namespace convoy
