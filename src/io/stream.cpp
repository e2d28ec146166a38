#include "convoy/io/stream.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "convoy/base/error.h"

namespace convoy {
namespace {

/// Added to the bits of zlib's window, it asks for gzip's format.
constexpr int gzip_only = 16;

/// The caller adds the file's name to an InputError.
[[noreturn]] void fail_with_errno(const std::string& file) {
  const int error = errno;
  throw_if_outage(file, error);
  throw InputError(std::generic_category().message(error));
}

class FileStream final : public Stream {
 public:
  explicit FileStream(const Path& file)
      : name_(file), descriptor_(open(file.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) fail_with_errno(name_);
  }
  ~FileStream() override { close(descriptor_); }
  FileStream(const FileStream&) = delete;
  FileStream& operator=(const FileStream&) = delete;

  size_t read_some(std::span<char> buffer) override {
    while (true) {
      const ssize_t count = read(descriptor_, buffer.data(), buffer.size());
      if (count >= 0) return count;
      if (errno != EINTR) fail_with_errno(name_);
    }
  }

  int64_t declared_bytes() const override {
    struct stat status {};
    return fstat(descriptor_, &status) == 0 ? status.st_size : 0;
  }

 private:
  std::string name_;
  int descriptor_;
};

/// Gives `start`, and then the `rest` if there is one.
class PrefixedStream final : public Stream {
 public:
  explicit PrefixedStream(std::string_view start) : start_(start) {}
  PrefixedStream(std::string start, std::unique_ptr<Stream> rest)
      : kept_(std::move(start)), start_(kept_), rest_(std::move(rest)) {}

  size_t read_some(std::span<char> buffer) override {
    if (start_.empty()) return rest_ ? rest_->read_some(buffer) : 0;
    const size_t count = start_.copy(buffer.data(), buffer.size());
    start_.remove_prefix(count);
    return count;
  }

 private:
  std::string kept_;
  std::string_view start_;
  std::unique_ptr<Stream> rest_;
};

class GzipStream final : public Stream {
 public:
  explicit GzipStream(std::unique_ptr<Stream> packed) : packed_(std::move(packed)) {
    if (inflateInit2(&zlib_, MAX_WBITS + gzip_only) != Z_OK) throw std::bad_alloc();
  }
  ~GzipStream() override { inflateEnd(&zlib_); }
  GzipStream(const GzipStream&) = delete;
  GzipStream& operator=(const GzipStream&) = delete;

  size_t read_some(std::span<char> buffer) override {
    const auto room = static_cast<uInt>(std::min<size_t>(buffer.size(), 1 << 30));
    zlib_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    zlib_.avail_out = room;
    while (zlib_.avail_out == room && has_more()) {
      const int status = inflate(&zlib_, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END) throw InputError("its gzip data is corrupt");
      is_between_members_ = status == Z_STREAM_END;
      if (is_between_members_) inflateReset(&zlib_);
    }
    return room - zlib_.avail_out;
  }

 private:
  /// Parallel compressors write many members, and tapes pad the last one with zeros.
  bool has_more() {
    if (zlib_.avail_in == 0) {
      zlib_.avail_in = packed_->read_some(input_);
      zlib_.next_in = reinterpret_cast<Bytef*>(input_.data());
    }
    if (is_between_members_) return zlib_.avail_in > 0 && *zlib_.next_in != 0;
    if (zlib_.avail_in == 0) throw InputError("it is truncated");
    return true;
  }

  std::unique_ptr<Stream> packed_;
  std::vector<char> input_ = std::vector<char>(1 << 16);
  z_stream zlib_{};
  bool is_between_members_ = false;
};

}  // namespace

std::string Stream::filled(std::string bytes, int64_t count) {
  constexpr int64_t first_piece_bytes = 4 << 10;
  int64_t done = std::ssize(bytes);
  while (done < count) {
    if (done == std::ssize(bytes)) {
      const int64_t piece = done == 0 ? first_piece_bytes : std::max<int64_t>(done, 128 << 10);
      bytes.resize(std::min(count, done + piece));
    }
    const size_t found = read_some(std::span(bytes).subspan(done));
    if (found == 0) break;
    done += static_cast<int64_t>(found);
  }
  bytes.resize(done);
  return bytes;
}

std::string Stream::read_up_to(int64_t count) {
  return filled({}, count);
}

std::optional<std::string> Stream::read_whole(int64_t most, std::string start) {
  if (std::max(declared_bytes(), std::ssize(start)) > most) return std::nullopt;
  std::string bytes = filled(std::move(start), most);
  if (std::ssize(bytes) == most && !read_up_to(1).empty()) return std::nullopt;
  return bytes;
}

std::string Stream::read_exactly(int64_t count) {
  std::string bytes = read_up_to(count);
  if (std::ssize(bytes) < count) throw InputError("it is truncated");
  return bytes;
}

std::unique_ptr<Stream> open_stream(const Path& file) {
  return std::make_unique<FileStream>(file);
}

std::unique_ptr<Stream> stream_of(std::string_view bytes) {
  return std::make_unique<PrefixedStream>(bytes);
}

bool is_gzip(std::string_view start) {
  return start.starts_with("\x1f\x8b\x08");
}

std::unique_ptr<Stream> inflated(std::unique_ptr<Stream> stream) {
  const std::string start = stream->read_up_to(3);
  stream = std::make_unique<PrefixedStream>(start, std::move(stream));
  if (is_gzip(start)) return std::make_unique<GzipStream>(std::move(stream));
  return stream;
}

std::string gzipped(std::string_view bytes) {
  constexpr int usual_memory_level = 8;
  ensure(bytes.size() <= UINT_MAX, "zlib can take all bytes at once");
  z_stream zlib{};
  if (deflateInit2(&zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + gzip_only,
                   usual_memory_level, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&zlib, deflateEnd);
  zlib.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  zlib.avail_in = bytes.size();
  std::string packed;
  for (std::vector<char> piece(1 << 16); zlib.avail_out == 0;) {
    zlib.next_out = reinterpret_cast<Bytef*>(piece.data());
    zlib.avail_out = piece.size();
    deflate(&zlib, Z_FINISH);
    packed.append(piece.data(), piece.size() - zlib.avail_out);
  }
  return packed;
}

std::string deflated(std::span<const uint8_t> bytes, int level) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  if (compress2(reinterpret_cast<Bytef*>(packed.data()), &size, bytes.data(), bytes.size(),
                level) != Z_OK) {
    throw std::bad_alloc();
  }
  packed.resize(size);
  return packed;
}

}  // namespace convoy
