#include "convoy/data/staging.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <set>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/base/units.h"

namespace convoy {
namespace {

using OpenFile = std::unique_ptr<FILE, int (*)(FILE*)>;

/// Piece by piece, so that neither file piles up in the page cache.
void copy_uncached(const Path& from, const Path& to) {
  constexpr int64_t piece_bytes = 32 << 20;
  const auto check = [&](bool worked) {
    if (!worked) throw Error("cannot copy {} to {}: {}", from, to, std::strerror(errno));
  };
  const OpenFile source(std::fopen(from.c_str(), "rbe"), std::fclose);
  check(source != nullptr);
  const OpenFile copy(std::fopen(to.c_str(), "wbe"), std::fclose);
  check(copy != nullptr);
  for (off_t done = 0;;) {
    const off_t first = done;
    const ssize_t count = sendfile(fileno(copy.get()), fileno(source.get()), &done, piece_bytes);
    if (count == 0) return;
    check(count > 0 ? fdatasync(fileno(copy.get())) == 0 : errno == EINTR);
    for (FILE* file : {source.get(), copy.get()}) {
      posix_fadvise(fileno(file), first, done - first, POSIX_FADV_DONTNEED);
    }
  }
}

void require_room(const Path& folder, int64_t bytes) {
  struct statfs disk {};
  if (statfs(folder.c_str(), &disk) != 0) {
    const int error = errno;
    throw_if_outage(folder, error);
    throw InputError("cannot stage the data in {}: {}", folder, std::strerror(error));
  }
  constexpr const char* fix = "set data.stage to a folder on the node's disk, or to false";
  if (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC) {
    throw InputError(
        "{} is a file system in RAM, and the job's memory does not include the data; {}", folder,
        fix);
  }
  const auto free = static_cast<int64_t>(disk.f_bavail * disk.f_bsize);
  if (free >= bytes) return;
  throw InputError("the data takes {}, but {} has only {} free; {}", format_bytes(bytes), folder,
                   format_bytes(free), fix);
}

}  // namespace

Path copy_of(const Path& file, const Path& folder) {
  return folder / fmt::to_string(hash64(0, file.parent_path().string())) / file.filename();
}

StagedFiles::StagedFiles(const std::vector<Path>& files, Path folder) : folder_(std::move(folder)) {
  remove();
  require_room(folder_.parent_path(), size_of_files(files));
  try {
    make_folder(folder_);
    std::filesystem::permissions(folder_, std::filesystem::perms::owner_all);  // Nodes are shared.
    for (const Path& file : std::set(files.begin(), files.end())) {
      make_folder(copy_of(file, folder_).parent_path());
      copy_uncached(file, copy_of(file, folder_));
    }
  } catch (const std::exception&) {
    remove();
    throw;
  }
}

StagedFiles::~StagedFiles() {
  remove();
}

void StagedFiles::remove() const {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

int64_t size_of_files(const std::vector<Path>& files) {
  int64_t bytes = 0;
  for (const Path& file : std::set(files.begin(), files.end())) {
    bytes += static_cast<int64_t>(std::filesystem::file_size(file));
  }
  return bytes;
}

}  // namespace convoy
