// The number formats of cuBLAS and cuDNN, from their definitions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace convoy::simulator {

enum class Format { fp32, fp16, bf16 };

inline size_t bytes_of(Format format) {
  return format == Format::fp32 ? 4 : 2;
}

/// Runs of numbers as floats. For fp32 they are the memory itself, and else a copy.
class Floats {
 public:
  Floats(const void* stored, size_t count, Format format);

  float* data() { return format_ == Format::fp32 ? static_cast<float*>(stored_) : copy_.data(); }

  /// Rounds the copy into the memory: to the nearest, and ties to even.
  void write_back() const;

 private:
  void* stored_;
  Format format_;
  std::vector<float> copy_;
};

}  // namespace convoy::simulator
