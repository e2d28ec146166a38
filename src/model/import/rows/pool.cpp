// Max and average pooling, with fixed windows and adaptive ones.
#include <algorithm>

#include "convoy/ops/positions.h"
#include "layers.h"

namespace convoy::aten {
namespace {

ops::Window read_pool_window(const Call& call, size_t axes) {
  const Shape kernel = per_spatial_axis(call, "kernel_size", axes, 1);
  return {kernel, per_spatial_axis(call, "stride", axes, 1, kernel),
          per_spatial_axis(call, "padding", axes, 0, Shape{0}),
          per_spatial_axis(call, "dilation", axes, 1, Shape{1}), call.flag("ceil_mode", false)};
}

ops::Window tiling_window(const Shape& kernel) {
  return {kernel, kernel, Shape(kernel.size(), 0), Shape(kernel.size(), 1)};
}

Tensor apply_pool(Builder& builder, const OpPtr& op, const Tensor& x) {
  return from_channels_last(builder,
                            builder.apply(op, {x.value(builder, channels_last(x.rank()))}));
}

/// For each output position along one axis, the first and the last input position that it pools.
using WindowEnds = std::vector<std::pair<int64_t, int64_t>>;

/// Max pooling over windows that the op cannot slide. It lays them side by side, and a short one
/// repeats its last position, which changes neither its maximum nor the first place that has it.
Tensor max_of_windows(Builder& builder, Tensor x, const std::vector<WindowEnds>& axes,
                      const Shape& dilation) {
  Shape kernel(axes.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    for (const auto& [first, last] : axes[i]) {
      kernel[i] = std::max(kernel[i], (last - first) / dilation[i] + 1);
    }
    const auto source = [&](int64_t output) {
      const auto [first, last] = axes[i][output / kernel[i]];
      return std::vector<ops::Tap>{{std::min(first + output % kernel[i] * dilation[i], last)}};
    };
    x = resample(builder, x, static_cast<int64_t>(i) + 2,
                 make_taps(std::ssize(axes[i]) * kernel[i], source));
  }
  return apply_pool(builder, ops::max_pool(tiling_window(kernel)), x);
}

Tensor dilated_max_pool(Builder& builder, const Tensor& x, const ops::Window& window) {
  const TensorType input = builder.type(x.value(builder, channels_last(x.rank())));
  const Shape y = ops::max_pool(window)->output_types({input})[0].shape;
  std::vector<WindowEnds> axes(window.kernel.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t step = window.dilation[i];
    for (int64_t output = 0; output < y[i + 1]; ++output) {
      int64_t first = output * window.stride[i] - window.padding[i];
      int64_t last = first + (window.kernel[i] - 1) * step;
      first += round_up(std::max<int64_t>(-first, 0), step);
      last -= round_up(std::max<int64_t>(last + 1 - input.shape[i + 1], 0), step);
      if (first > last) throw InputError("one of its windows holds only padding; dilate less");
      axes[i].emplace_back(first, last);
    }
  }
  return max_of_windows(builder, x, axes, window.dilation);
}

Results import_max_pool(const Call& call, size_t axes) {
  const ops::Window window = read_pool_window(call, axes);
  return as_batch(call.tensor("self"), axes, [&](const Tensor& x) {
    if (element_count(window.dilation) > 1) return dilated_max_pool(call.builder(), x, window);
    return apply_pool(call.builder(), ops::max_pool(window), x);
  });
}

/// For each point of a grid, its number among x's positions. Along each axis, the grid has so many
/// `points`, which lie `steps` apart and start `before` the first position.
Tensor flat_positions(const Tensor& x, const Shape& points, const Shape& steps,
                      const Shape& before) {
  Tensor numbers = whole(0);
  for (size_t i = 0; i < points.size(); ++i) {
    const Tensor along = iota(points[i]) * whole(steps[i]) - whole(before[i]);
    numbers = unsqueeze(numbers, -1) * whole(x.shape()[i + 2]) + along;
  }
  return numbers;
}

/// The indices count the positions of one channel. If nothing reads them, they cost nothing.
Results import_max_pool_with_indices(const Call& call, size_t axes) {
  Builder& builder = call.builder();
  const ops::Window window = read_pool_window(call, axes);
  const Tensor x = call.tensor("self");
  if (x.rank() != axes + 2 || element_count(window.dilation) > 1 ||
      element_count({x.shape().begin() + 2, x.shape().end()}) > ops::most_resampled_positions) {
    return import_max_pool(call, axes);
  }
  const ValueIds outputs = builder.program().apply_all(ops::max_pool(window),
                                                       {x.value(builder, channels_last(x.rank()))});
  const Tensor y = from_channels_last(builder, outputs[0]);
  const Tensor taps = to(from_channels_last(builder, outputs[1]), Scalar::integer);
  const Tensor offsets = flat_positions(x, window.kernel, window.dilation, Shape(axes, 0));
  const Tensor corners =
      flat_positions(x, {y.shape().begin() + 2, y.shape().end()}, window.stride, window.padding);
  return Tensors{y, index_select(flatten(offsets), 0, taps) + corners};
}

Results import_max_unpool(const Call& call, size_t axes) {
  Builder& builder = call.builder();
  const Shape size = per_spatial_axis(call, "output_size", axes, 1);
  return as_batch(call.tensor("self"), axes, [&](const Tensor& x) {
    const auto by_position = [&](const Tensor& t) {
      return transpose(flatten(reshape(t, x.shape()), 2), 1, 2);
    };
    const ValueIds inputs{by_position(x).value(builder),
                          by_position(call.tensor("indices")).indices(builder)};
    const OpPtr op = ops::scatter(1, element_count(size), ops::Collision::keep_last);
    return unflatten(from_channels_last(builder, builder.apply(op, inputs)), 2, size);
  });
}

/// For each window, the kernel's size over the number of positions that count in its average.
Tensor divisor_corrections(const ops::Window& window, const Tensor& x, const Tensor& y,
                           bool counts_padding) {
  std::vector<double> factors{1};
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    const int64_t margin = counts_padding ? window.padding[i] : 0;
    const Range counted{-margin, x.shape()[i + 2] + margin};
    std::vector<double> longer;
    for (const double factor : factors) {
      for (int64_t output = 0; output < y.shape()[i + 2]; ++output) {
        const int64_t first = output * window.stride[i] - window.padding[i];
        const int64_t count = intersect({first, first + window.kernel[i]}, counted).size();
        longer.push_back(factor * static_cast<double>(window.kernel[i]) /
                         static_cast<double>(count));
      }
    }
    factors = std::move(longer);
  }
  return {{y.shape().begin() + 2, y.shape().end()}, factors};
}

Results import_avg_pool(const Call& call, size_t axes) {
  const ops::Window window = read_pool_window(call, axes);
  const bool counts_padding = call.flag("count_include_pad", true);
  return as_batch(call.tensor("self"), axes, [&](const Tensor& x) {
    Tensor y = apply_pool(call.builder(), ops::average_pool(window), x);
    if (call.has("divisor_override")) {
      return y * (static_cast<double>(element_count(window.kernel)) /
                  static_cast<double>(call.integer("divisor_override")));
    }
    if (counts_padding && !window.ceil_mode) return y;
    const Tensor factors = divisor_corrections(window, x, y, counts_padding);
    return std::ranges::max(factors.values()) == 1 ? y : y * factors;
  });
}

WindowEnds adaptive_windows(int64_t inputs, int64_t outputs) {
  if (std::max(inputs, outputs) > ops::most_resampled_positions) {
    throw InputError("it pools {} positions unevenly into {}, and the limit is {}", inputs, outputs,
                     ops::most_resampled_positions);
  }
  WindowEnds windows;
  for (int64_t i = 0; i < outputs; ++i) {
    windows.emplace_back(checked_mul(i, inputs) / outputs,
                         ceil_div(checked_mul(i + 1, inputs), outputs) - 1);
  }
  return windows;
}

/// The kernel whose windows tile x so that `size` results, if there is one.
std::optional<Shape> even_kernel(const Tensor& x, const Shape& size) {
  Shape kernel;
  for (size_t i = 0; i < size.size(); ++i) {
    if (x.shape()[i + 2] % size[i] != 0) return std::nullopt;
    kernel.push_back(x.shape()[i + 2] / size[i]);
  }
  return kernel;
}

Tensor average_along(Builder& builder, const Tensor& x, int64_t axis, int64_t outputs) {
  if (x.size(axis) == outputs) return x;
  const WindowEnds windows = adaptive_windows(x.size(axis), outputs);
  return resample(builder, x, axis, make_taps(outputs, [&](int64_t output) {
                    const auto [first, last] = windows[output];
                    std::vector<ops::Tap> taps;
                    for (int64_t i = first; i <= last; ++i) {
                      taps.push_back({i, 1 / static_cast<double>(last + 1 - first)});
                    }
                    return taps;
                  }));
}

Results import_adaptive_avg_pool(const Call& call, size_t axes) {
  Builder& builder = call.builder();
  const Shape size = per_spatial_axis(call, "output_size", axes, 1);
  return as_batch(call.tensor("self"), axes, [&](Tensor x) {
    const std::optional<Shape> kernel = even_kernel(x, size);
    if (element_count(size) == 1) {
      const Order order = channels_last(x.rank());
      Shape shape{x.size(0), x.size(1)};
      append(shape, size);
      const ValueId means = builder.apply(ops::global_average_pool(), {x.value(builder, order)});
      return Tensor(builder, means, shape, order);
    }
    if (kernel && element_count(*kernel) > 1) {
      return apply_pool(builder, ops::average_pool(tiling_window(*kernel)), x);
    }
    for (int64_t i = 0; i < std::ssize(size); ++i) x = average_along(builder, x, i + 2, size[i]);
    return x;
  });
}

Results import_adaptive_max_pool(const Call& call, size_t axes) {
  const Shape size = per_spatial_axis(call, "output_size", axes, 1);
  return as_batch(call.tensor("self"), axes, [&](const Tensor& x) {
    if (const std::optional<Shape> kernel = even_kernel(x, size)) {
      return apply_pool(call.builder(), ops::max_pool(tiling_window(*kernel)), x);
    }
    std::vector<WindowEnds> windows;
    for (size_t i = 0; i < axes; ++i)
      windows.push_back(adaptive_windows(x.shape()[i + 2], size[i]));
    return max_of_windows(call.builder(), x, windows, Shape(axes, 1));
  });
}

}  // namespace

Rows pool_rows() {
  Rows rows;
  for (const size_t axes : {1, 2, 3}) {
    const auto add = [&](const char* name, Results (*import)(const Call&, size_t),
                         const char* suffix = "") {
      rows.push_back({fmt::format("{}{}d{}", name, axes, suffix),
                      [=](const Call& call) { return import(call, axes); }});
    };
    add("max_pool", import_max_pool);
    add("max_pool", import_max_pool_with_indices, "_with_indices");
    if (axes > 1) add("max_unpool", import_max_unpool);
    add("avg_pool", import_avg_pool);
    add("adaptive_max_pool", import_adaptive_max_pool);
    add("adaptive_avg_pool", import_adaptive_avg_pool);
    if (axes > 1) add("_adaptive_avg_pool", import_adaptive_avg_pool);
  }
  return rows;
}

}  // namespace convoy::aten
