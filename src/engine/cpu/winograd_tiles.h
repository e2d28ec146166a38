// Where Winograd's tiles lie in a convolution's tensors.
#pragma once

#include "convoy/device/command.h"
#include "product_kernels.h"

namespace convoy::cpu {

/// Some of a tensor's positions: along each axis, first + step * index. The axes are depth, height
/// and width, and images have a depth of 1.
struct TensorView {
  void* start;
  DType type;
  int64_t channels;
  std::array<int64_t, 3> extent;
  std::array<int64_t, 3> first;
  int64_t step;  ///< Along height and width. Along the depth it is 1.
};

/// The square of taps through which one view reaches another. Offsets are in elements.
struct TapSquare {
  int64_t first;
  int64_t line;
  int64_t column;
};

/// One term of a result: `input`, correlated with some taps at stride 1.
struct Term {
  TensorView input;
  TapSquare taps;
};

/// Part of a pass's result, as a sum of terms.
struct Correlation {
  TensorView result;
  std::vector<Term> terms;
};

/// A convolution that suits_winograd(), as correlations that all have the same tiles. The weight
/// gradient has those of the forward pass.
class WinogradTiles {
 public:
  explicit WinogradTiles(const ConvCommand& command);

  int taps() const { return taps_; }                      ///< Along a side of a TapSquare.
  int64_t side() const { return tile_side + taps_ - 1; }  ///< Of a tile of inputs.
  int64_t points() const { return side() * side(); }
  int64_t count() const { return samples_ * planes_ * down_ * across_; }
  const std::vector<Correlation>& correlations() const { return correlations_; }

  /// These fill `places`, which must have room for the tiles.
  TileRun inputs(const TensorView& view, Range tiles, TilePlace* places) const {
    return locate(view, side(), tiles, places);
  }
  TileRun results(const TensorView& view, Range tiles, TilePlace* places) const {
    return locate(view, tile_side, tiles, places);
  }

 private:
  TileRun locate(const TensorView& view, int64_t side, Range tiles, TilePlace* places) const;

  int taps_;
  int64_t samples_;
  int64_t planes_;
  int64_t down_;
  int64_t across_;
  std::vector<Correlation> correlations_;
};

}  // namespace convoy::cpu
