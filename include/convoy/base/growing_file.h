#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "convoy/base/files.h"

namespace convoy {

/// A file that grows by many small parts, and appears under its name only when it is complete. It
/// holds little of its content in memory.
class GrowingFile {
 public:
  explicit GrowingFile(const Path& path) : file_(path) {}

  void add(std::string_view part) {
    constexpr size_t block_bytes = 64 << 10;
    block_ += part;
    if (block_.size() >= block_bytes) flush();
  }

  void publish() {
    flush();
    file_.publish();
  }

 private:
  void flush() { append_file(file_.temporary(), std::exchange(block_, "")); }

  PendingFile file_;
  std::string block_;
};

}  // namespace convoy
