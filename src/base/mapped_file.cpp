#include "convoy/base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "convoy/base/error.h"

namespace convoy {

MappedFile::MappedFile(Path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail_to_read(path_, std::strerror(errno));
  struct stat status {};
  const int error = fstat(descriptor_, &status) != 0 ? errno : 0;
  if (error != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail_to_read(path_, error != 0 ? std::strerror(error) : "it is not a file");
  }
  size_ = status.st_size;
}

MappedFile::~MappedFile() {
  if (start_ != nullptr) munmap(start_, size_);
  close(descriptor_);
}

void MappedFile::require_inside(Range bytes) const {
  if (bytes.begin >= 0 && bytes.end <= size_) return;
  throw InputError("{} is cut short; copy it again", path_);
}

void MappedFile::read(Range bytes, void* destination) const {
  require_inside(bytes);
  auto* to = static_cast<std::byte*>(destination);
  for (int64_t done = 0; done < bytes.size();) {
    const ssize_t count = pread(descriptor_, to + done, bytes.size() - done, bytes.begin + done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0)
      fail_to_read(path_,
                   count < 0 ? std::strerror(errno) : "it became shorter while it was being read");
    done += count;
  }
}

const std::byte* MappedFile::map(Range bytes) const {
  require_inside(bytes);
  if (start_ == nullptr) {
    void* start = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
    if (start == MAP_FAILED) {
      throw_if_outage(path_, errno);
      throw InputError("cannot map {}: {}; copy it to another file system, or raise ulimit -v",
                       path_, std::strerror(errno));
    }
    start_ = start;
  }
  return static_cast<const std::byte*>(start_) + bytes.begin;
}

}  // namespace convoy
