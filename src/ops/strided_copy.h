// Commands that move elements between layouts.
#pragma once

#include <functional>

#include "convoy/graph/lowering.h"
#include "convoy/kernels/strided_copy.h"
#include "strided_view.h"

namespace convoy::ops {

/// Like advanced(), for a pointer that has a type.
template <class T>
T* moved_on(T* start, int64_t elements) {
  return start != nullptr ? start + elements : nullptr;
}

/// Outermost first. The last one gives a grid's columns.
using CopyAxes = std::vector<kernels::CopyAxis>;

/// Pairs up the elements of two views, of which one is dense. There is at least one axis.
CopyAxes copy_axes(const StridedView& from, const StridedView& to);

/// The rows of one launch, and where they start.
struct CopyGrid {
  kernels::RowAxes axes{};
  int64_t rows = 1;
  kernels::CopyOffsets first{};
};

/// Calls emit(grid) once, or more often if there are more axes than a kernel holds.
void for_each_grid(const CopyAxes& axes, const std::function<void(const CopyGrid&)>& emit);

/// Copies a view of x to a view of y. One of the two views is dense.
void emit_copy(CommandList& list, DType type, const void* x, const StridedView& from, void* y,
               const StridedView& to);

void emit_zeros(CommandList& list, const TensorType& type, void* y);

}  // namespace convoy::ops
