#include "layers.h"

#include <algorithm>

namespace convoy::aten {

Tensor from_channels_last(Builder& builder, ValueId value) {
  Shape shape = builder.type(value).shape;
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return {builder, value, shape, channels_last(shape.size())};
}

Tensor as_batch(const Tensor& x, size_t axes, const std::function<Tensor(const Tensor&)>& layer) {
  if (x.rank() != axes + 1 && x.rank() != axes + 2) {
    throw InputError("its input is {}, but needs channels and {} spatial axes",
                     format_shape(x.shape()), axes);
  }
  if (x.elements() == 0) throw InputError("its input has no elements");
  return x.rank() == axes + 2 ? layer(x) : squeeze(layer(unsqueeze(x, 0)), {0});
}

Shape per_spatial_axis(const Call& call, std::string_view name, size_t axes, int64_t least,
                       const std::optional<Shape>& fallback) {
  Shape sizes = call.integers(name, fallback);
  if (sizes.empty() && fallback) sizes = *fallback;
  if (sizes.size() == 1) sizes.resize(axes, int64_t{sizes[0]});
  const auto is_sound = [&](int64_t size) {
    return size >= least && static_cast<double>(size) <= window_size.highest;
  };
  if (sizes.size() == axes && std::ranges::all_of(sizes, is_sound)) return sizes;
  throw InputError("its {} is {}, but must be {} numbers from {} to {}", name, format_shape(sizes),
                   axes, least, window_size.highest);
}

Order features_last(const Tensor& x) {
  const auto last = static_cast<int64_t>(x.axis(-1));
  Order order = x.order();
  std::erase(order, last);
  order.push_back(last);
  return order;
}

std::optional<Tensor> optional_tensor(const Call& call, std::string_view name) {
  return call.has(name) ? std::optional(call.tensor(name)) : std::nullopt;
}

ValueId channel_vector(Builder& builder, const Tensor& vector, int64_t channels) {
  if (vector.shape() == Shape{channels}) return vector.value(builder);
  throw InputError("it has {} channels, but a weight, bias or statistic of {}", channels,
                   format_shape(vector.shape()));
}

Tensor resample(Builder& builder, const Tensor& x, int64_t axis, const ops::Taps& taps) {
  const auto value_of = [&](const ops::Taps& map) {
    ops::TapTable table(map);
    return Tensor(table.shape, std::move(table.values)).value(builder);
  };
  const size_t mapped = x.axis(axis);
  if (x.shape()[mapped] > ops::most_resampled_positions) {
    throw InputError("its axis of {} positions is too long to resample", x.shape()[mapped]);
  }
  const Order order = x.order();
  const size_t place = std::ranges::find(order, static_cast<int64_t>(mapped)) - order.begin();
  const ValueId table = value_of(taps);
  const ValueId transposed = value_of(ops::transposed(taps, x.shape()[mapped]));
  const ValueId y =
      builder.apply(ops::resample(place), {x.value(builder, order), table, transposed});
  Shape shape = x.shape();
  shape[mapped] = std::ssize(taps);
  return {builder, y, shape, order, x.scalar()};
}

ops::Taps make_taps(int64_t outputs, const std::function<std::vector<ops::Tap>(int64_t)>& taps_of) {
  if (outputs < 1 || outputs > ops::most_resampled_positions) {
    throw InputError("its result would have an axis of {} positions, but must have 1 to {}",
                     outputs, ops::most_resampled_positions);
  }
  ops::Taps taps;
  for (int64_t output = 0; output < outputs; ++output) taps.push_back(taps_of(output));
  return taps;
}

}  // namespace convoy::aten
