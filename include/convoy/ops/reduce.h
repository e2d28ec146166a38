// Reductions, whose order depends on the shape alone, on any engine.
#pragma once

#include "convoy/kernels/sums.h"
#include "convoy/ops/storage.h"

namespace convoy::ops {

/// A tensor seen as [outer, length, inner]. A reduction takes away the middle axis.
struct ReducedShape {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// Emits the passes of a reducer that `command` holds: one, or more where the tree has parts.
void emit_passes(CommandList& list, ReduceCommand command, ReducedShape shape, int terms);

/// Emits a reducer (see kernels/reducer.h). `work` is as for a map.
template <class Reducer>
void reduce(CommandList& list, const Reducer& reducer, ReducedShape shape, int64_t work = 1) {
  emit_passes(list, {Reducer::name, functor_bytes_of(reducer), Reducer::direction, {}, work}, shape,
              Reducer::State::terms);
}

/// Emits totals[outer, inner] = scale * the sums of x over its middle axis.
template <class T>
void sum(CommandList& list, const T* x, ReducedShape shape, float* totals, float scale = 1) {
  if constexpr (!kernels::Half<T>) {
    // A single column would leave all but one lane of each vector idle.
    if (shape.inner == 1) return reduce(list, kernels::RowTotals{x, totals, scale}, shape);
  }
  reduce(list, kernels::ColumnTotals<T>{x, totals, scale}, shape);
}

}  // namespace convoy::ops
