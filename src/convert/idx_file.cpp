#include "idx_file.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "convoy/base/error.h"

namespace convoy {
namespace {

constexpr uint8_t unsigned_byte_code = 0x08;
constexpr int64_t piece_bytes = 1 << 20;

}  // namespace

IdxFile::IdxFile(Path path, int rank)
    : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe"), gzclose) {
  if (!file_) throw InputError(cat("cannot read ", path_, ": ", std::strerror(errno)));
  const std::vector<uint8_t> magic = read_exactly(4);
  if (magic[0] != 0 || magic[1] != 0) fail("it is not an IDX file");
  if (magic[2] != unsigned_byte_code) fail("its values are not unsigned bytes");
  if (magic[3] != rank) fail(cat("its array has rank ", int{magic[3]}, ", not ", rank));
  for (int axis = 0; axis < rank; ++axis) {
    int64_t extent = 0;
    for (const uint8_t byte : read_exactly(4)) extent = extent << 8 | byte;
    shape_.push_back(extent);
  }
  try {
    unread_ = element_count(shape_);
  } catch (const InputError&) {
    fail(cat("its header gives the impossible shape ", format_shape(shape_)));
  }
  if (unread_ == 0) fail(cat("it is empty (its shape is ", format_shape(shape_), ")"));
}

std::vector<uint8_t> IdxFile::read(int64_t count) {
  std::vector<uint8_t> values = read_exactly(count);
  unread_ -= count;
  uint8_t surplus = 0;
  if (unread_ == 0 && read_some(&surplus, 1) > 0) {
    fail(cat("it is longer than its header's shape ", format_shape(shape_)));
  }
  return values;
}

/// Grows piece by piece, so that a damaged header cannot claim more memory than the file fills.
std::vector<uint8_t> IdxFile::read_exactly(int64_t count) {
  std::vector<uint8_t> bytes;
  for (int64_t done = 0; done < count; done += piece_bytes) {
    const int64_t piece = std::min(piece_bytes, count - done);
    bytes.resize(done + piece);
    if (read_some(&bytes[done], piece) < piece) fail("it is truncated");
  }
  return bytes;
}

int IdxFile::read_some(uint8_t* bytes, int64_t count) {
  const int found = gzread(file_.get(), bytes, static_cast<unsigned>(count));
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail(std::strerror(errno));
  if (status == Z_BUF_ERROR) fail("it is truncated");
  if (status != Z_OK) fail("its gzip data is corrupt");
  return found;
}

void IdxFile::fail(const std::string& cause) const {
  throw InputError(cat("cannot read ", path_, ": ", cause, "; download or copy it again"));
}

}  // namespace convoy
