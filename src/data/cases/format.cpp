#include "convoy/data/cases.h"

#include <algorithm>

namespace convoy {

Shape shape_of(const Extents& extents, size_t axes) {
  return {extents.end() - axes, extents.end()};
}

Extents extents_in(const Shape& shape, size_t axes) {
  Extents extents{1, 1, 1};
  std::copy_n(shape.begin(), axes, extents.end() - axes);
  return extents;
}

Shape CaseFormat::image_shape(const Extents& size) const {
  Shape shape = shape_of(size, axes);
  shape.push_back(channels);
  return shape;
}

Field CaseFormat::extra_field(const Extents& size) const {
  if (extra.name.empty()) return {};
  Shape shape = shape_of(size, axes);
  shape.push_back(extra.shape[0]);
  return {extra.name, shape, extra.dtype};
}

}  // namespace convoy
