#pragma once

#include <cstdlib>
#include <memory>

#include "convoy/base/shape.h"

namespace convoy::cpu {

/// Page-aligned memory that only ever grows, and then loses its content.
class PageBuffer {
 public:
  void reserve(int64_t bytes) {
    if (bytes <= bytes_) return;
    bytes_ = round_up(bytes, 4096);
    data_.reset(std::aligned_alloc(4096, bytes_));
    if (!data_) throw std::bad_alloc();
  }
  void* data() const { return data_.get(); }

 private:
  int64_t bytes_ = 0;
  std::unique_ptr<void, void (*)(void*)> data_{nullptr, std::free};
};

}  // namespace convoy::cpu
