#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace convoy::cpu {

/// Brings memory into the cache a little at a time, between products that need none. The processor
/// foresees long runs by itself, but not the jumps within a tile. No address need be valid.
class Prefetcher {
 public:
  void add(const void* start, int64_t bytes) {
    if (count_ == runs_.size()) return;
    runs_[count_++] = {static_cast<const char*>(start), bytes};
    bytes_left_ += bytes;
  }

  /// Fetches one of so many equal parts of what is left.
  void fetch_part(int64_t parts) {
    constexpr int64_t line = 64;
    for (int64_t wanted = bytes_left_ / parts; wanted > 0 && next_ < count_;) {
      Run& run = runs_[next_];
      const int64_t bytes = std::min(run.bytes, (wanted + line - 1) / line * line);
      for (int64_t i = 0; i < bytes; i += line) __builtin_prefetch(run.start + i, 0, 2);
      run = {run.start + bytes, run.bytes - bytes};
      wanted -= bytes;
      bytes_left_ -= bytes;
      if (run.bytes == 0) ++next_;
    }
  }

 private:
  struct Run {
    const char* start;
    int64_t bytes;
  };

  std::array<Run, 1024> runs_;
  size_t count_ = 0;
  size_t next_ = 0;
  int64_t bytes_left_ = 0;
};

}  // namespace convoy::cpu
