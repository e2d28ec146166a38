#include "tiles.h"

#include <algorithm>

#include "convoy/io/box_copy.h"

namespace convoy {

Box Tiling::tiles_around(const Box& box) const {
  Box tiles;
  for (size_t axis = 0; axis < 3; ++axis) {
    const int64_t end = std::min(round_up(box.corner[axis] + box.size[axis], side), extents[axis]);
    tiles.corner[axis] = box.corner[axis] / side * side;
    tiles.size[axis] = end - tiles.corner[axis];
  }
  return tiles;
}

int64_t Tiling::offset_of(const Extents& corner) const {
  const int64_t depth = std::min(side, extents[0] - corner[0]);
  const int64_t height = std::min(side, extents[1] - corner[1]);
  return (corner[0] * extents[1] + corner[1] * depth) * extents[2] + corner[2] * depth * height;
}

void copy_shared(const Box& from_box, const std::byte* from, const Box& to_box, std::byte* to,
                 int64_t position_bytes) {
  std::array<BoxAxis, 3> axes;
  int64_t from_step = position_bytes;
  int64_t to_step = position_bytes;
  for (size_t axis = 3; axis-- > 0;) {
    const Range shared = intersect(from_box.along(axis), to_box.along(axis));
    axes[axis] = {shared.size(), from_step, to_step};
    from += (shared.begin - from_box.corner[axis]) * from_step;
    to += (shared.begin - to_box.corner[axis]) * to_step;
    from_step *= from_box.size[axis];
    to_step *= to_box.size[axis];
  }
  copy_box(axes, position_bytes, from, to);
}

}  // namespace convoy
