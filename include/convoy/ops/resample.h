// Sparse linear maps along one axis, which the host works out once: interpolation of any kind,
// adaptive pooling, and padding that repeats elements.
#pragma once

#include "convoy/graph/op.h"

namespace convoy::ops {

/// A table counts positions in floats.
constexpr int64_t most_resampled_positions = 1 << 24;

struct Tap {
  int64_t position = 0;
  double weight = 1;
};

/// For each output position, the input positions that it sums.
using Taps = std::vector<std::vector<Tap>>;

/// The transposed map, of one that reads an axis of `inputs` positions.
Taps transposed(const Taps& taps, int64_t inputs);

/// [output, tap, 2], with a position and a weight for each tap. Zeros fill up the shorter rows.
struct TapTable {
  explicit TapTable(const Taps& taps);

  Shape shape;
  std::vector<double> values;
};

/// (x, the map's table, the transposed map's table) -> x, mapped along the axis.
OpPtr resample(size_t axis);

}  // namespace convoy::ops
