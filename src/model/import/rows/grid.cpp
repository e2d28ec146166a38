// F.grid_sample and F.affine_grid. Sampling looks up the pixels around each point, and weighs them.
#include "layers.h"

namespace convoy::aten {
namespace {

/// grid_sampler's arguments give these by their numbers.
enum class GridInterpolation { linear, nearest, cubic };
enum class GridPadding { zeros, border, reflection };

/// One of the pixels that each point reads, along one axis or along several.
struct GridTap {
  Tensor position;
  Tensor weight;
};

struct GridAxis {
  double extent;
  GridPadding padding;
  bool aligns_corners;

  /// From the grid's range of -1 to 1.
  Tensor in_pixels(const Tensor& coordinate) const {
    const Tensor shifted = widened(coordinate) + 1;
    return aligns_corners ? shifted * ((extent - 1) / 2) : shifted * (extent / 2) - 0.5;
  }

  /// As in PyTorch, no gradient passes at either end.
  Tensor clipped(const Tensor& place) const {
    return where(place <= 0, 0, where(place >= extent - 1, extent - 1, place));
  }

  Tensor padded(const Tensor& place) const {
    if (padding == GridPadding::zeros) return place;
    if (padding == GridPadding::border || extent == 1) return clipped(place);
    const double margin = aligns_corners ? 0 : 0.5;
    const double period = 2 * (extent - 1 + 2 * margin);
    const Tensor from_edge = place + margin;
    return clipped(abs(from_edge - floor(from_edge / period + 0.5) * period) - margin);
  }

  /// A pixel outside the image weighs nothing.
  GridTap tap(const Tensor& position, const Tensor& weight) const {
    const Tensor inside = clipped(position);
    return {inside, where(equal(inside, position), weight, 0)};
  }

  std::vector<GridTap> taps(const Tensor& coordinate, GridInterpolation interpolation) const {
    const Tensor place = padded(in_pixels(coordinate));
    if (interpolation == GridInterpolation::nearest) {
      return {tap(nearest_whole(detach(place)), 1)};
    }
    const Tensor first = floor(detach(place));
    const Tensor share = place - first;
    return {tap(first, 1 - share), tap(first + 1, share)};
  }
};

template <class Enum>
Enum read_grid_mode(const Call& call, const char* name) {
  const int64_t number = call.integer(name);
  if (number < 0 || number > 2) throw InputError("its {} of {} is unknown", name, number);
  return static_cast<Enum>(number);
}

Results import_grid_sampler(const Call& call) {
  const Tensor x = call.tensor("input");
  const Tensor grid = call.tensor("grid");
  const auto interpolation = read_grid_mode<GridInterpolation>(call, "interpolation_mode");
  const auto padding = read_grid_mode<GridPadding>(call, "padding_mode");
  if (interpolation == GridInterpolation::cubic) {
    throw InputError("mode='bicubic' is not supported; use 'bilinear'");
  }
  if (x.rank() > 5 || x.elements() == 0 ||
      x.elements() / x.size(1) > ops::most_resampled_positions) {
    throw InputError(
        "it samples images and volumes of up to 2^24 pixels in all; lower micro_batch");
  }
  const Tensor pixels = reshape(permute(x, channels_last(x.rank())), {-1, x.size(1)});
  std::vector<GridTap> corners{{to(positions_along(select(grid, -1, 0), 0), Scalar::real), 1}};
  for (int64_t axis = 2; axis < std::ssize(x.shape()); ++axis) {
    const GridAxis along{static_cast<double>(x.size(axis)), padding, call.flag("align_corners")};
    std::vector<GridTap> more;
    // The grid lists the last axis first.
    for (const GridTap& tap : along.taps(select(grid, -1, 1 - axis), interpolation)) {
      for (const GridTap& corner : corners) {
        more.push_back({corner.position * along.extent + tap.position, corner.weight * tap.weight});
      }
    }
    corners = std::move(more);
  }
  Tensor y = 0;
  for (const auto& [position, weight] : corners) {
    y = y + index_select(pixels, 0, to(position, Scalar::integer)) * unsqueeze(weight, -1);
  }
  return move_axes(y, {-1}, {1});
}

/// The centres of an axis's pixels, from -1 to 1.
Tensor pixel_centres(int64_t extent, bool aligns_corners) {
  const Tensor doubled = iota(extent) * whole(2) - whole(extent - 1);
  return doubled / whole(aligns_corners ? std::max<int64_t>(extent - 1, 1) : extent);
}

/// It takes no matrix product, since mixed precision would round the coordinates.
Results import_affine_grid(const Call& call) {
  const Shape size = call.integers("size");
  const int64_t axes = std::ssize(size) - 2;
  if (axes != 2 && axes != 3) throw InputError("its size must be that of images or volumes");
  Shape spread(axes + 1, 1);
  spread[0] = size[0];
  spread.insert(spread.end(), {axes, axes + 1});
  const Tensor theta = reshape(widened(call.tensor("theta")), spread);
  Tensor grid = select(theta, -1, axes);
  for (int64_t i = 0; i < axes; ++i) {
    Shape along(i + 2, 1);
    along[0] = size.end()[-1 - i];
    grid = grid + select(theta, -1, i) *
                      reshape(pixel_centres(along[0], call.flag("align_corners")), along);
  }
  return grid;
}

}  // namespace

Rows grid_rows() {
  return {{"grid_sampler", import_grid_sampler},
          {"grid_sampler_2d", import_grid_sampler},
          {"grid_sampler_3d", import_grid_sampler},
          {"affine_grid_generator", import_affine_grid}};
}

}  // namespace convoy::aten
