#include "raw_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include "convoy/io/read_pool.h"

namespace convoy::h5 {
namespace {

struct stat status_of(const Place& place, int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) place.fail(std::strerror(errno));
  return status;
}

}  // namespace

/// A descriptor of the file, for the length of a scope.
class RawFile::Opened {
 public:
  explicit Opened(const RawFile& file) : number(file.descriptor_), is_own_(number < 0) {
    if (!is_own_) return;
    number = open(file.path_.c_str(), O_RDONLY | O_CLOEXEC);
    if (number < 0) file.place_.fail(std::strerror(errno));
    struct stat status {};
    if (fstat(number, &status) == 0 && status.st_ino != file.inode_) {
      close(number);
      file.place_.fail("the file has been replaced since the job began");
    }
    if (!file.reads_ahead_) posix_fadvise(number, 0, 0, POSIX_FADV_RANDOM);
  }
  ~Opened() {
    if (is_own_) close(number);
  }
  Opened(const Opened&) = delete;
  Opened& operator=(const Opened&) = delete;

  int number;

 private:
  bool is_own_;
};

RawFile::~RawFile() {
  if (owns_descriptor_) close(descriptor_);
}

int64_t RawFile::bytes() const {
  return status_of(place_, Opened(*this).number).st_size;
}

void RawFile::leave_library(bool keeps_descriptor) {
  inode_ = status_of(place_, descriptor_).st_ino;
  const int copy = keeps_descriptor ? fcntl(descriptor_, F_DUPFD_CLOEXEC, 0) : -1;
  if (keeps_descriptor && copy < 0) place_.fail(std::strerror(errno));
  descriptor_ = copy;
  owns_descriptor_ = keeps_descriptor;
}

void RawFile::read(int64_t offset, std::span<std::byte> out) const {
  const StorageWait waiting;
  const Opened file(*this);
  for (int64_t done = 0; done < std::ssize(out);) {
    const ssize_t count = pread(file.number, &out[done], out.size() - done, offset + done);
    if (count == 0) place_.fail("the file is truncated");
    if (count < 0 && errno != EINTR) place_.fail(std::strerror(errno));
    done += std::max<ssize_t>(count, 0);
  }
}

void RawFile::read_scattered(int64_t offset, int64_t bytes,
                             std::span<std::byte* const> places) const {
  std::array<iovec, IOV_MAX> parts;
  const int64_t count = std::ssize(places);
  for (int64_t i = 0; i < count; ++i) parts.at(i) = {places[i], static_cast<size_t>(bytes)};
  const ssize_t arrived = [&] {
    const StorageWait waiting;
    return preadv(Opened(*this).number, parts.data(), static_cast<int>(count), offset);
  }();
  // What a short read has left comes piece by piece, or else its error does.
  for (int64_t i = std::max<ssize_t>(arrived, 0) / bytes; i < count; ++i) {
    read(offset + i * bytes, std::span(places[i], bytes));
  }
}

void RawFile::stop_reading_ahead() {
  reads_ahead_ = false;
  if (descriptor_ >= 0) posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM);
}

void RawFile::expect_reads(Range range) const {
  posix_fadvise(Opened(*this).number, range.begin, range.size(), POSIX_FADV_WILLNEED);
}

void RawFile::drop_cached_pages(Range range) const {
  posix_fadvise(Opened(*this).number, range.begin, range.size(), POSIX_FADV_DONTNEED);
}

}  // namespace convoy::h5
