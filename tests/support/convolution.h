// A convolution with its gradients, as a program for tests.
#pragma once

#include "convoy/graph/backward.h"
#include "convoy/ops/ops.h"

namespace convoy {

/// Adds feeds for x and then w, and their convolution. Returns y, dx and dweight.
inline ValueIds add_convolution(Program& program, const Shape& x, const Shape& w,
                                int64_t stride = 1, int64_t padding = 0, int64_t dilation = 1) {
  const size_t axes = x.size() - 2;
  const ValueIds inputs{program.feed("x", {x}), program.feed("x", {w})};
  const ops::Window window{{w.begin() + 1, w.end() - 1},
                           Shape(axes, stride),
                           Shape(axes, padding),
                           Shape(axes, dilation)};
  const ValueId y = program.apply(ops::conv(window, x.back() / w.back()), inputs);
  ValueIds results = differentiate(program, y, y, inputs, ops::add());
  results.insert(results.begin(), y);
  return results;
}

}  // namespace convoy
