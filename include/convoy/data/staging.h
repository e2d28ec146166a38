// Copies of a job's data on a node's own disk.
#pragma once

#include <vector>

#include "convoy/base/files.h"

namespace convoy {

/// Where StagedFiles puts `file`.
Path copy_of(const Path& file, const Path& folder);

/// Holds a copy of each of some files in a folder of its own, and removes that in the end.
class StagedFiles {
 public:
  /// Replaces whatever a killed job left in `folder`. Throws InputError where the files would not
  /// fit there, or would take RAM.
  StagedFiles(const std::vector<Path>& files, Path folder);
  ~StagedFiles();
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;

 private:
  void remove() const;

  Path folder_;
};

/// Of the distinct ones.
int64_t size_of_files(const std::vector<Path>& files);

}  // namespace convoy
