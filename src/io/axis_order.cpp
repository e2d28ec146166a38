#include "convoy/io/axis_order.h"

#include <algorithm>
#include <cstring>

#include "convoy/base/error.h"

namespace convoy {
namespace {

constexpr std::string_view axis_letters = "ndhwc";
constexpr size_t channel_place = 4;
constexpr size_t absent_axis = std::string::npos;

using FiveAxes = std::array<int64_t, 5>;

template <size_t value_bytes>
void gather(const std::byte* from, const FiveAxes& extents, const FiveAxes& strides,
            std::byte* to) {
  const auto [samples, depth, height, width, channels] = extents;
  for (int64_t line = 0; line < samples * depth * height; ++line) {
    const int64_t start = line / height / depth * strides[0] + line / height % depth * strides[1] +
                          line % height * strides[2];
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t w = 0; w < width; ++w) {
        std::memcpy(to + ((line * width + w) * channels + c) * value_bytes,
                    from + (start + w * strides[3] + c * strides[4]) * value_bytes, value_bytes);
      }
    }
  }
}

void check_layout(const std::string& layout, const Shape& stored) {
  const auto count = [&](char letter) { return std::ranges::count(layout, letter); };
  std::string sorted;
  for (const char letter : axis_letters) sorted.append(count(letter), letter);
  const bool is_known = is_among(sorted, {"nc", "nw", "nwc", "nhw", "nhwc", "ndhw", "ndhwc"});
  if (!is_known || sorted.size() != layout.size()) {
    throw InputError(
        "unknown layout '{}'; give a letter for each axis, as in nchw: n (samples), h, w, and any "
        "of d (depth) and c (channels). Features are nc, and signals nw, nwc or ncw",
        layout);
  }
  if (layout.size() == stored.size()) return;
  throw InputError("its shape is {}, but the layout '{}' has {} axes", format_shape(stored), layout,
                   layout.size());
}

/// Of two shapes with channels last.
bool has_same_proportions(const Shape& a, const Shape& b) {
  if (a.size() == 2) return a[0] == b[0];  // A signal has only its length.
  for (size_t axis = 1; axis + 1 < a.size(); ++axis) {
    if (checked_mul(a[axis], b[0]) != checked_mul(b[axis], a[0])) return false;
  }
  return true;
}

}  // namespace

std::string evident_layout(const Shape& stored) {
  constexpr int64_t max_evident_channels = 4;
  if (stored.size() == 2) return "nc";
  if (stored.size() == 3) return "nhw";
  const int64_t second = stored[1];
  const int64_t last = stored.back();
  if (second == last || std::min(second, last) > max_evident_channels) return "";
  const char* spatial = stored.size() == 5 ? "dhw" : "hw";
  return second < last ? fmt::format("nc{}", spatial) : fmt::format("n{}c", spatial);
}

bool looks_like_signals(const Shape& stored) {
  constexpr int64_t most_channels = 16;
  constexpr int64_t least_length = 32;
  constexpr int64_t least_ratio = 8;
  if (stored.size() != 3) return false;
  const auto [channels, length] = std::minmax(stored[1], stored[2]);
  return channels <= most_channels && length >= std::max(least_length, least_ratio * channels);
}

std::string signal_layout_of(const Shape& stored) {
  return stored.at(1) < stored.at(2) ? "ncw" : "nwc";
}

AxisOrder::AxisOrder(const Shape& stored, std::string layout) : stored_(stored) {
  const bool is_short_form = layout == "nhwc" || layout == "nchw";
  if (is_short_form && stored.size() == 5) layout.insert(layout.find('h'), "d");
  layout_with_channels_ = contains(layout, "c") ? layout : layout + 'c';
  if (is_short_form && stored.size() == 3) layout = "nhw";
  check_layout(layout, stored);
  size_t previous = 0;
  for (size_t i = 0; i < axes_.size(); ++i) {
    const size_t axis = axes_[i] = layout.find(axis_letters[i]);
    const int64_t extent = axis == absent_axis ? 1 : stored[axis];
    if (i == channel_place || (i > 0 && axis != absent_axis)) image_shape_.push_back(extent);
    if (extent == 1 && i > 0) continue;
    is_plain_ = is_plain_ && axis >= previous && axes_[0] == 0;
    previous = axis;
  }
}

std::optional<AxisOrder> AxisOrder::order_of_maps(const Shape& stored) const {
  const std::string positions = std::string("dhw").substr(4 - image_shape_.size());
  // Beside signals, N x K values are K targets, and a map of N x L needs no turning.
  if (positions.empty() || stored.size() < 3) return std::nullopt;
  const bool has_channels = stored.size() == positions.size() + 2;
  if (!has_channels && stored.size() != positions.size() + 1) return std::nullopt;
  const auto order_by = [&](std::string layout) {
    if (!has_channels) std::erase(layout, 'c');
    return AxisOrder(stored, layout);
  };
  for (const std::string& layout :
       {layout_with_channels_, 'n' + positions + 'c', "nc" + positions}) {
    AxisOrder order = order_by(layout);
    if (stored[order.sample_axis()] == stored_[sample_axis()] &&
        has_same_proportions(order.image_shape(), image_shape_)) {
      return order;
    }
  }
  return order_by(layout_with_channels_);
}

bool AxisOrder::lines_up_with(const AxisOrder& maps) const {
  return has_same_proportions(maps.image_shape(), image_shape_);
}

void AxisOrder::reorder(const std::byte* stored, int64_t rows, int64_t value_bytes,
                        std::byte* images) const {
  FiveAxes extents{1, 1, 1, 1, 1};
  FiveAxes strides{};
  int64_t stride = 1;
  for (size_t axis = stored_.size(); axis-- > 0;) {
    const auto i = std::ranges::find(axes_, axis) - axes_.begin();
    extents[i] = i == 0 ? rows : stored_[axis];
    strides[i] = stride;
    stride *= extents[i];
  }
  if (value_bytes == 1) gather<1>(stored, extents, strides, images);
  if (value_bytes == 2) gather<2>(stored, extents, strides, images);
  if (value_bytes == 4) gather<4>(stored, extents, strides, images);
  if (value_bytes == 8) gather<8>(stored, extents, strides, images);
}

}  // namespace convoy
