#include "convoy/io/box_copy.h"

#include <cstring>

namespace convoy {
namespace {

/// With `Bytes` above 0, the size of a piece is known to the compiler.
template <int64_t Bytes>
void copy_pieces(BoxAxis axis, int64_t bytes, const std::byte* from, std::byte* to) {
  for (int64_t i = 0; i < axis.count; ++i) {
    std::memcpy(to + i * axis.to_step, from + i * axis.from_step, Bytes > 0 ? Bytes : bytes);
  }
}

/// There is at least one axis.
void copy_along(std::span<const BoxAxis> axes, int64_t bytes, const std::byte* from,
                std::byte* to) {
  const BoxAxis axis = axes[0];
  if (axes.size() > 1) {
    for (int64_t i = 0; i < axis.count; ++i) {
      copy_along(axes.subspan(1), bytes, from + i * axis.from_step, to + i * axis.to_step);
    }
  } else if (bytes == 1) {
    copy_pieces<1>(axis, bytes, from, to);
  } else if (bytes == 2) {
    copy_pieces<2>(axis, bytes, from, to);
  } else if (bytes == 4) {
    copy_pieces<4>(axis, bytes, from, to);
  } else {
    copy_pieces<0>(axis, bytes, from, to);
  }
}

}  // namespace

void copy_box(std::span<const BoxAxis> axes, int64_t bytes, const std::byte* from, std::byte* to) {
  // Inner axes whose pieces touch on both sides make one larger piece.
  for (; !axes.empty(); axes = axes.first(axes.size() - 1)) {
    const BoxAxis inner = axes.back();
    const bool is_gapless = inner.from_step == bytes && inner.to_step == bytes;
    if (inner.count > 1 && !is_gapless) return copy_along(axes, bytes, from, to);
    bytes *= inner.count;
  }
  std::memcpy(to, from, bytes);
}

}  // namespace convoy
