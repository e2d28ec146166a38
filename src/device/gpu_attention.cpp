#include "convoy/device/gpu_attention.h"

#include <algorithm>

namespace convoy {

bool has_fused_gpu_kernel(const AttentionCommand& command) {
  const AttentionShape& shape = command.shape;
  // A head is copied in pieces of 16 bytes.
  if (!is_half(shape.type) || shape.head_size % 8 != 0 || shape.head_size > 128) return false;
  // The kernels take the largest score before they scale it.
  if (command.scale <= 0) return false;
  if (std::min({shape.batch, shape.queries, shape.keys, shape.heads, shape.head_size}) < 1) {
    return false;
  }
  // They count rows, and the elements of a tile, in 32 bits.
  const int64_t length = std::max(shape.queries, shape.keys);
  return shape.heads <= 1 << 16 && element_count({shape.batch, shape.heads, length}) <= 1 << 30;
}

}  // namespace convoy
