// Bytes that are read once, from start to end. Failures throw InputError with only the cause.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "convoy/base/files.h"

namespace convoy {

class Stream {
 public:
  virtual ~Stream() = default;

  /// Returns how many bytes it gave, which is 0 only at the end.
  virtual size_t read_some(std::span<char> buffer) = 0;

  /// What the file system or the archive says of its whole length; 0 where nothing does.
  virtual int64_t declared_bytes() const { return 0; }

  /// These grow piece by piece, so that a damaged header cannot claim more memory than the data
  /// fills.
  std::string read_up_to(int64_t count);
  std::string read_exactly(int64_t count);

  /// The `start` that has been read, and all the rest. Nothing where that is over `most` bytes.
  std::optional<std::string> read_whole(int64_t most, std::string start = {});

 private:
  std::string filled(std::string bytes, int64_t count);
};

std::unique_ptr<Stream> open_stream(const Path& file);

/// `bytes` must outlive it.
std::unique_ptr<Stream> stream_of(std::string_view bytes);

bool is_gzip(std::string_view start);

/// The stream's content if that is gzipped, else the stream as it is. Reading to the end verifies
/// the checksum.
std::unique_ptr<Stream> inflated(std::unique_ptr<Stream> stream);

/// The content of a .gz file, which records no name and no time.
std::string gzipped(std::string_view bytes);

/// In zlib's format.
std::string deflated(std::span<const uint8_t> bytes, int level);

}  // namespace convoy
