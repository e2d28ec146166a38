#pragma once

#include <cstring>

#include "convoy/device/engine.h"
#include "convoy/graph/lowering.h"

namespace convoy {

/// Runs a program with every value and workspace in an allocation of its own. All memory starts as
/// NaN, so a stray read or a missed write spoils a result, and a stray write spoils a guard.
class GuardedRun {
 public:
  GuardedRun(const Program& program, std::unique_ptr<Engine> engine,
             int64_t most_conv_elements = INT32_MAX);

  template <class T>
  void set(ValueId value, const std::vector<T>& elements) {
    set_bytes(value, elements.data(), static_cast<int64_t>(elements.size() * sizeof(T)));
  }

  std::vector<float> get(ValueId value);
  void run();

  /// Whether the bytes around all buffers are untouched.
  bool guards_intact();

 private:
  void set_bytes(ValueId value, const void* data, int64_t bytes);
  std::byte* add_buffer(int64_t bytes);

  const Program& program_;
  std::unique_ptr<Engine> engine_;
  std::vector<const std::byte*> guards_;
  std::vector<std::byte*> addresses_;
  const Sequence* sequence_ = nullptr;
};

/// Comparing floats with == would let -0 pass for 0, and fail NaN against itself.
inline bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return a.size() == b.size() &&
         std::memcmp(static_cast<const void*>(a.data()), b.data(), 4 * a.size()) == 0;
}

/// The largest difference, over the largest size in `expected`. Infinite if `actual` has a NaN.
double relative_error(const std::vector<float>& actual, const std::vector<float>& expected);

}  // namespace convoy
