#include "source.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/log.h"

namespace convoy {

std::unique_ptr<Source> open_source(const Path& path) {
  std::error_code error;
  const bool is_folder = std::filesystem::is_directory(path, error);
  if (error) throw InputError(cat("cannot read ", path, ": ", error.message()));
  if (!is_folder) {
    throw InputError(cat(path, " is not a folder; give the folder that holds the IDX files or the ",
                         "class folders, and unpack an archive first"));
  }
  if (auto source = open_idx_source(path)) return source;
  return open_folder_source(path);
}

void report_left_out(const std::string& what, const std::vector<std::string>& names) {
  if (names.empty()) return;
  const int64_t count = std::min<int64_t>(std::ssize(names), 5);
  const std::vector<std::string> shown(names.begin(), names.begin() + count);
  log_warning(cat("left out ", what, " (", names.size(), "): ", join(shown),
                  count < std::ssize(names) ? ", ..." : ""));
}

}  // namespace convoy
