#pragma once

#include <cstdint>
#include <vector>

namespace convoy {

/// An image for people to see or for scoring: interleaved channels, top line first, 0 to 255.
struct Picture {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 1;
  std::vector<float> values;
};

}  // namespace convoy
