// F.interpolate. Each of its modes works along one axis at a time.
#include <algorithm>
#include <cmath>

#include "layers.h"

namespace convoy::aten {
namespace {

enum class Interpolation { nearest, nearest_exact, linear, cubic };

struct ResizeMode {
  Interpolation kind;
  bool is_antialiased = false;
};

/// Keys's cubic convolution kernel, with its parameter `a`.
double cubic_weight(double distance, double a) {
  if (distance < 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

struct ResizedAxis {
  int64_t inputs;
  int64_t outputs;
  /// If given, it places the outputs, even where rounding down the size has changed the ratio.
  std::optional<double> factor;
  bool aligns_corners;

  /// The distance between two outputs, in inputs.
  double step() const {
    const auto ratio = [](int64_t a, int64_t b) {
      return static_cast<double>(a) / static_cast<double>(b);
    };
    if (aligns_corners) return outputs > 1 ? ratio(inputs - 1, outputs - 1) : 0;
    return factor ? 1 / *factor : ratio(inputs, outputs);
  }

  int64_t clamped(double position) const {
    return static_cast<int64_t>(std::clamp(position, 0.0, static_cast<double>(inputs - 1)));
  }

  /// PyTorch computes the place in fp32, whose rounding can choose the neighbour.
  std::vector<ops::Tap> nearest(double place) const {
    return {{clamped(static_cast<float>(place) * static_cast<float>(step()))}};
  }

  /// Taps beyond an end read that end.
  std::vector<ops::Tap> interpolated(double output, bool is_cubic) const {
    const double centre = aligns_corners ? output * step() : (output + 0.5) * step() - 0.5;
    const int radius = is_cubic ? 2 : 1;
    std::vector<ops::Tap> taps;
    for (int i = 1 - radius; i <= radius; ++i) {
      const double position = std::floor(centre) + i;
      const double distance = std::abs(position - centre);
      if (taps.empty() || taps.back().position != clamped(position)) {
        taps.push_back({clamped(position), 0});
      }
      taps.back().weight += is_cubic ? cubic_weight(distance, -0.75) : 1 - distance;
    }
    return taps;
  }

  /// As Pillow does it: the filter widens as the image shrinks, and has no taps beyond an end.
  std::vector<ops::Tap> antialiased(double output, bool is_cubic) const {
    const double centre = (output + 0.5) * step() - 0.5;
    const double width = std::max(step(), 1.0);
    const double radius = is_cubic ? 2 * width : width;
    std::vector<ops::Tap> taps;
    double total = 0;
    for (int64_t i = clamped(centre - radius); i <= clamped(centre + radius); ++i) {
      const double distance = std::abs(static_cast<double>(i) - centre) / width;
      taps.push_back({i, is_cubic ? cubic_weight(distance, -0.5) : std::max(1 - distance, 0.0)});
      total += taps.back().weight;
    }
    for (ops::Tap& tap : taps) tap.weight /= total != 0 ? total : 1;
    return taps;
  }

  /// As in PyTorch, linear interpolation to the same size ignores the factor.
  bool stays(ResizeMode mode) const {
    if (inputs != outputs) return false;
    return step() == 1 || mode.kind == Interpolation::linear || mode.is_antialiased;
  }

  ops::Taps taps(ResizeMode mode) const {
    return make_taps(outputs, [&](int64_t i) {
      const auto output = static_cast<double>(i);
      if (mode.kind == Interpolation::nearest) return nearest(output);
      if (mode.kind == Interpolation::nearest_exact) return nearest(output + 0.5);
      const bool is_cubic = mode.kind == Interpolation::cubic;
      return mode.is_antialiased ? antialiased(output, is_cubic) : interpolated(output, is_cubic);
    });
  }
};

/// The overload "vec" lists the factors, and the other names one for each axis.
std::optional<double> read_scale_factor(const Call& call, size_t axis, size_t axes) {
  std::optional<double> factor;
  const std::string name = axes == 1 ? "scales" : fmt::format("scales_{}", "dhw"[3 - axes + axis]);
  if (call.has(name)) factor = call.real(name);
  if (call.has("scale_factors")) {
    const std::vector<double> factors = call.reals("scale_factors");
    if (factors.size() != axes) throw InputError("it needs {} scale factors", axes);
    factor = factors[axis];
  }
  if (!factor || (*factor >= 1 / window_size.highest && *factor <= window_size.highest))
    return factor;
  throw InputError("its scale factor of {} is out of range", *factor);
}

Results import_upsample(const Call& call, size_t axes, ResizeMode mode) {
  return as_batch(call.tensor(call.has("input") ? "input" : "self"), axes, [&](Tensor x) {
    // The innermost axis has the shortest rows, so it goes while the tensor is smallest.
    for (size_t i = axes; i-- > 0;) {
      const auto place = static_cast<int64_t>(i) + 2;
      ResizedAxis axis{x.size(place), 0, read_scale_factor(call, i, axes),
                       call.flag("align_corners", false)};
      axis.outputs = axis.factor && !call.has("output_size")
                         ? static_cast<int64_t>(static_cast<double>(axis.inputs) * *axis.factor)
                         : per_spatial_axis(call, "output_size", axes, 1)[i];
      // PyTorch's CPU kernels then copy or double the axis, whatever the factor is.
      if (mode.kind == Interpolation::nearest &&
          is_among(axis.outputs, {axis.inputs, 2 * axis.inputs})) {
        axis.factor.reset();
      }
      if (!axis.stays(mode)) x = resample(call.builder(), x, place, axis.taps(mode));
    }
    return x;
  });
}

}  // namespace

Rows resize_rows() {
  using enum Interpolation;
  Rows rows;
  const auto add = [&](const std::string& op, size_t axes, ResizeMode mode) {
    rows.push_back({op, [=](const Call& call) { return import_upsample(call, axes, mode); }});
  };
  for (const size_t axes : {1, 2, 3}) {
    add(fmt::format("upsample_nearest{}d", axes), axes, {nearest});
    add(fmt::format("_upsample_nearest_exact{}d", axes), axes, {nearest_exact});
  }
  add("upsample_linear1d", 1, {linear});
  add("upsample_bilinear2d", 2, {linear});
  add("upsample_trilinear3d", 3, {linear});
  add("upsample_bicubic2d", 2, {cubic});
  add("_upsample_bilinear2d_aa", 2, {linear, true});
  add("_upsample_bicubic2d_aa", 2, {cubic, true});
  return rows;
}

}  // namespace convoy::aten
