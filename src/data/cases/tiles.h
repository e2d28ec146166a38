// How a case lies in tiles; docs/format-reference.md defines it.
#pragma once

#include "convoy/data/cases.h"

namespace convoy {

/// Both kinds of tile have 4,096 positions. A random patch of 96^3 or 256^2 touches tiles of 1.55
/// times its size.
constexpr int64_t tile_side_for(size_t axes) {
  return axes == 3 ? 16 : 64;
}

/// The tiles of one case. They follow each other in the order of their corners, and those at the
/// far edges are cut short, so they have exactly the case's positions.
struct Tiling {
  Extents extents{};
  int64_t side = 1;

  /// The smallest box of whole tiles that holds `box`.
  Box tiles_around(const Box& box) const;

  /// How many positions come before the tile with that corner.
  int64_t offset_of(const Extents& corner) const;

  /// Calls visit(tile) for each tile in a box of whole tiles, in their stored order.
  template <class Visit>
  void visit(const Box& tiles, const Visit& visit) const {
    const auto [depth, height, width] = tiles.size;
    for (int64_t z = 0; z < depth; z += side) {
      for (int64_t y = 0; y < height; y += side) {
        for (int64_t x = 0; x < width; x += side) {
          visit(Box{
              {tiles.corner[0] + z, tiles.corner[1] + y, tiles.corner[2] + x},
              {std::min(side, depth - z), std::min(side, height - y), std::min(side, width - x)}});
        }
      }
    }
  }
};

/// Copies the positions that two boxes share, of which there are some. Each box's values lie
/// densely in its own array.
void copy_shared(const Box& from_box, const std::byte* from, const Box& to_box, std::byte* to,
                 int64_t position_bytes);

}  // namespace convoy
