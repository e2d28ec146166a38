#include "unet_shape.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/lists.h"

namespace convoy {
namespace {

/// A level keeps at least so many voxels along each axis that it pools.
constexpr int64_t least_pooled_side = 4;
constexpr size_t most_pools = 5;

/// The value below which that `share` of the cases lie.
template <class Measure>
double quantile_of(std::span<const Case> cases, double share, const Measure& measure) {
  std::vector<double> values = transformed(cases, measure);
  const auto place = values.begin() + std::llround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

template <class Value>
Value largest_except(std::vector<Value> values, size_t axis) {
  values[axis] = 0;
  return std::ranges::max(values);
}

/// Shortens the side that is longest in space, by a twentieth at a time.
Shape cut_to(Shape size, const Spacing& spacing, int64_t most_voxels) {
  while (element_count(size) > most_voxels) {
    Spacing lengths;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      lengths.push_back(size[axis] > 1 ? static_cast<double>(size[axis]) * spacing[axis] : 0);
    }
    int64_t& longest = size[std::ranges::max_element(lengths) - lengths.begin()];
    longest -= std::max<int64_t>(longest / 20, 1);
  }
  return size;
}

/// A convolution leaves out an axis until the others have been pooled to about its spacing.
Shape kernel_for(const Spacing& spacing) {
  const double finest = std::ranges::min(spacing);
  return transformed(spacing, [&](double each) -> int64_t { return each < 2 * finest ? 3 : 1; });
}

/// Of the axes that are still long enough, it halves those with about the finest spacing.
Shape pool_for(const Shape& size, const Spacing& spacing) {
  double finest = INFINITY;
  for (size_t axis = 0; axis < size.size(); ++axis) {
    if (size[axis] >= 2 * least_pooled_side) finest = std::min(finest, spacing[axis]);
  }
  Shape pool;
  for (size_t axis = 0; axis < size.size(); ++axis) {
    pool.push_back(size[axis] >= 2 * least_pooled_side && spacing[axis] < 2 * finest ? 2 : 1);
  }
  return pool;
}

/// Fills in the kernels and the pools, and returns by how much they divide each side in all.
Shape add_levels(Shape size, Spacing spacing, UnetLevels& unet) {
  Shape divisors(size.size(), 1);
  unet.kernels = {kernel_for(spacing)};
  while (unet.pools.size() < most_pools) {
    const Shape pool = pool_for(size, spacing);
    if (element_count(pool) == 1) break;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      size[axis] = ceil_div(size[axis], pool[axis]);
      spacing[axis] *= static_cast<double>(pool[axis]);
      divisors[axis] *= pool[axis];
    }
    // An axis that has joined the convolutions stays in them.
    Shape kernel = kernel_for(spacing);
    std::ranges::transform(kernel, unet.kernels.back(), kernel.begin(), std::ranges::max);
    unet.pools.push_back(pool);
    unet.kernels.push_back(kernel);
  }
  return divisors;
}

}  // namespace

Spacing common_spacing(std::span<const Case> cases, size_t axes) {
  const auto quantile = [&](size_t axis, double share) {
    return quantile_of(cases, share,
                       [&](const Case& each) { return each.spacing[3 - axes + axis]; });
  };
  Spacing spacing;
  for (size_t axis = 0; axis < axes; ++axis) {
    if (quantile(axis, 0) == 0) return {};
    spacing.push_back(quantile(axis, 0.5));
  }
  const std::optional<size_t> coarse = coarse_axis(spacing);
  if (!coarse) return spacing;
  const Shape size = median_size(cases, spacing.size(), {});
  const double slices = most_anisotropy * static_cast<double>(size[*coarse]);
  if (slices < static_cast<double>(largest_except(size, *coarse))) {
    spacing[*coarse] = std::max(quantile(*coarse, 0.1), largest_except(spacing, *coarse));
  }
  return spacing;
}

Shape median_size(std::span<const Case> cases, size_t axes, const Spacing& spacing) {
  Shape size;
  for (size_t axis = 3 - axes; axis < 3; ++axis) {
    const double side = quantile_of(cases, 0.5, [&](const Case& each) {
      const double scale = spacing.empty() ? 1 : each.spacing[axis] / spacing[axis + axes - 3];
      return static_cast<double>(each.extents[axis]) * scale;
    });
    size.push_back(std::max<int64_t>(std::llround(side), 1));
  }
  return size;
}

std::optional<size_t> coarse_axis(const Spacing& spacing) {
  for (size_t axis = 0; axis < spacing.size() && spacing.size() > 1; ++axis) {
    if (spacing[axis] > most_anisotropy * largest_except(spacing, axis)) return axis;
  }
  return std::nullopt;
}

UnetShape shape_unet(const Shape& size, const Spacing& spacing, int64_t most_voxels) {
  const Spacing voxel = spacing.empty() ? Spacing(size.size(), 1.0) : spacing;
  UnetShape unet{.patch = cut_to(size, voxel, most_voxels)};
  const Shape divisors = add_levels(unet.patch, voxel, unet.levels);
  for (size_t axis = 0; axis < size.size(); ++axis) {
    int64_t& side = unet.patch[axis];
    // A whole side is padded, so that one window covers it. A side that was cut is rounded.
    const int64_t slack = side == size[axis] ? 0 : divisors[axis] / 2;
    side = round_up(side - slack, divisors[axis]);
  }
  return unet;
}

}  // namespace convoy
