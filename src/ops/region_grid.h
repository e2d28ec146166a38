#pragma once

#include "convoy/base/error.h"
#include "convoy/kernels/region.h"
#include "shapes.h"

namespace convoy::ops {

/// The grid over images or volumes whose samples have these regions.
inline kernels::RegionGrid region_grid(const TensorType& images, const kernels::Region* regions) {
  ensure(images.dtype == DType::f32, "regions are changed in float images");
  const Shape size = volume_of(images);
  return {{size[0], size[1], size[2]}, images.columns(), regions};
}

}  // namespace convoy::ops
