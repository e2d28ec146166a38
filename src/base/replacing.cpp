#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "convoy/base/error.h"
#include "convoy/base/files.h"

namespace convoy {

Path link_target(Path path) {
  constexpr int most_links = 40;  // as in Linux
  for (int links = 0; links < most_links; ++links) {
    std::error_code is_no_link;
    const Path next = std::filesystem::read_symlink(path, is_no_link);
    if (is_no_link) return path;
    path = path.parent_path() / next;
  }
  throw InputError("{} is a symbolic link that leads in a circle; remove it", path);
}

void take_over_access(const Path& file, const Path& replaced, mode_t more_mode) {
  struct stat old {};
  if (stat(replaced.c_str(), &old) != 0 || !S_ISREG(old.st_mode)) return;
  const bool has_group = chown(file.c_str(), old.st_uid, old.st_gid) == 0 ||
                         chown(file.c_str(), static_cast<uid_t>(-1), old.st_gid) == 0;
  constexpr const char* acl_name = "system.posix_acl_access";
  std::array<char, 4096> acl{};
  const ssize_t acl_bytes = getxattr(replaced.c_str(), acl_name, acl.data(), acl.size());
  if (acl_bytes > 0) setxattr(file.c_str(), acl_name, acl.data(), acl_bytes, 0);
  // A file system without modes refuses this, and has none to keep.
  chmod(file.c_str(), (old.st_mode & (has_group ? 0777 : 0707)) | more_mode);
}

}  // namespace convoy
