#include "stitcher.h"

#include <algorithm>
#include <cmath>

#include "convoy/kernels/math.h"

namespace convoy {
namespace {

using FourFloats = float __attribute__((vector_size(16)));
constexpr int64_t floats_in_vector = kernels::width<FourFloats>;

/// The Gaussian's deviation, as a share of the window's side. It is nnU-Net's.
constexpr double deviation_per_side = 1.0 / 8;

/// Less work than this is quicker to do than to hand to a thread.
constexpr int64_t least_floats_per_task = 1 << 16;

/// Turns a flat image of [1, height, width] into [height, 1, width], which is the same in memory.
template <class Value>
std::array<Value, 3> by_slices(std::array<Value, 3> axes, const WindowLayout& layout) {
  if (layout.cases().format().axes == 2) std::swap(axes[0], axes[1]);
  return axes;
}

int64_t slices_in_slab(const AxisTiling& depth) {
  return std::min(depth.size + 1, depth.grid);
}

/// The positions of a window that lie inside the grid.
Range inside_grid(const AxisTiling& axis, int64_t window) {
  return intersect({0, axis.size}, {-axis.start(window), axis.grid - axis.start(window)});
}

/// A window's weight is a product of one for each axis, and so is the sum of the weights at a
/// voxel. Dividing along each axis therefore spares an array of those sums.
std::vector<float> weights_along(const AxisTiling& axis) {
  const auto size = static_cast<double>(axis.size);
  std::vector<double> bell(axis.size);
  for (int64_t i = 0; i < axis.size; ++i) {
    const double distance = (static_cast<double>(i) + 0.5 - size / 2) / (size * deviation_per_side);
    bell[i] = kernels::exp(static_cast<float>(-0.5 * distance * distance));
  }
  const auto for_each_position = [&](const auto& visit) {
    for (int64_t window = 0; window < axis.count; ++window) {
      const Range inside = inside_grid(axis, window);
      const int64_t start = axis.start(window);
      for (int64_t i = inside.begin; i < inside.end; ++i) visit(window, i, start + i);
    }
  };
  std::vector<double> totals(axis.grid);
  for_each_position([&](int64_t, int64_t i, int64_t voxel) { totals[voxel] += bell[i]; });
  std::vector<float> weights(axis.count * axis.size);
  for_each_position([&](int64_t window, int64_t i, int64_t voxel) {
    weights[window * axis.size + i] = static_cast<float>(bell[i] / totals[voxel]);
  });
  return weights;
}

/// Adds `scale` * weights[position] * values[position, channel] to `sums`.
void add_values(const float* values, std::span<const float> weights, float scale, int64_t channels,
                float* sums) {
  for (const float weight : weights) {
    for (int64_t c = 0; c < channels; ++c) *sums++ += scale * weight * *values++;
  }
}

/// The same for the softmax of logits. The exponentials take most of the time, so they get a flat
/// loop of their own, in vectors.
void add_probabilities(const float* logits, std::span<const float> weights, float scale,
                       int64_t channels, float* sums) {
  const int64_t count = std::ssize(weights) * channels;
  const int64_t padded = round_up(count, floats_in_vector);
  const ReadScratch scratch(padded * int64_t{sizeof(float)});
  auto* powers = scratch.data<float>();
  for (int64_t first = 0; first < count; first += channels) {
    float largest = logits[first];
    for (int64_t c = 1; c < channels; ++c) largest = std::max(largest, logits[first + c]);
    for (int64_t c = 0; c < channels; ++c) powers[first + c] = logits[first + c] - largest;
  }
  std::fill(powers + count, powers + padded, 0.0F);
  for (int64_t i = 0; i < count; i += floats_in_vector) {
    kernels::store(powers + i, kernels::exp(kernels::load<FourFloats>(powers + i)));
  }
  for (const float weight : weights) {
    float total = 0;
    for (int64_t c = 0; c < channels; ++c) total += powers[c];
    const float share = scale * weight / total;
    for (int64_t c = 0; c < channels; ++c) *sums++ += share * *powers++;
  }
}

/// Returns the floats that lie `fraction` of the way from `low` to `high`. They are in `room`,
/// unless they are `low` itself.
const float* blended(const float* low, const float* high, float fraction, int64_t count,
                     float* room) {
  if (fraction == 0) return low;
  for (int64_t i = 0; i < count; ++i) room[i] = low[i] + fraction * (high[i] - low[i]);
  return room;
}

bool are_finite(const float* values, int64_t count) {
  int others = 0;
  for (int64_t i = 0; i < count; ++i) others |= static_cast<int>(!(std::abs(values[i]) < INFINITY));
  return others == 0;
}

/// Answering a line takes two lines of the grid and one of the answer.
int64_t scratch_for_lines(int64_t line_floats) {
  return byte_count({3, round_up(line_floats, floats_in_vector)}, DType::f32);
}

/// The pool's owner only waits while other threads work.
int stitching_readers(int threads) {
  return threads > 1 ? threads + 1 : 1;
}

}  // namespace

Stitcher::Room Stitcher::room_for(const WindowLayout& layout, int64_t channels) {
  Room room;
  for (int64_t index = 0; index < layout.cases().count(); ++index) {
    const Extents extents = layout.origin_of(index).extents;
    room.positions = std::max(room.positions, positions_in(extents));
    if (layout.is_whole_window(index)) continue;
    const auto [depth, height, width] = by_slices(layout.tiling_of(index), layout);
    room.slab = std::max(room.slab,
                         element_count({slices_in_slab(depth), height.grid, width.grid, channels}));
    room.line = std::max(room.line, std::max(width.grid, extents[2]) * channels);
  }
  return room;
}

int64_t Stitcher::host_bytes(const WindowLayout& layout, WindowOutput output, int threads) {
  const Room room = room_for(layout, output.channels);
  const int64_t answer = output.has_classes
                             ? byte_count({room.positions}, DType::u16)
                             : byte_count({room.positions, output.channels}, DType::f32);
  return checked_add(byte_count({room.slab}, DType::f32), answer) +
         stitching_readers(threads) * (scratch_for_lines(room.line) + reader_resident_bytes);
}

Stitcher::Stitcher(const WindowLayout& layout, WindowOutput output, int threads)
    : Stitcher(layout, output, threads, room_for(layout, output.channels)) {}

Stitcher::Stitcher(const WindowLayout& layout, WindowOutput output, int threads, const Room& room)
    : layout_(layout),
      output_(output),
      threads_(threads),
      slab_(room.slab),
      classes_(output.has_classes ? room.positions : 0),
      values_(output.has_classes ? 0 : checked_mul(room.positions, output.channels)),
      pool_({stitching_readers(threads), threads}, scratch_for_lines(room.line)) {}

template <class Visit>
void Stitcher::share_out(int64_t count, int64_t floats_each, const Visit& visit) {
  const int64_t tasks = std::clamp<int64_t>(count * floats_each / least_floats_per_task, 1,
                                            threads_ > 1 ? 2 * threads_ : 1);
  const auto run_task = [&](int64_t task) {
    const Range share = share_of({0, count}, tasks, task);
    for (int64_t i = share.begin; i < share.end; ++i) visit(i);
  };
  pool_.run_here([&](int) { for_each_in_parallel(tasks, run_task); });
}

const StitchedCase* Stitcher::add(int64_t row, std::span<const float> output) {
  const int64_t index = layout_.case_at(row);
  const Range rows = layout_.rows_of(index);
  if (row == rows.begin) begin_case(index);
  if (layout_.is_whole_window(index)) {
    const int64_t width = answer_.extents[2];
    const int64_t floats = width * output_.channels;
    share_out(std::ssize(output) / floats, floats,
              [&](int64_t line) { store(&output[line * floats], line * width, width); });
  } else {
    const auto& [depth, height, width] = axes_;
    const int64_t window = row - rows.begin;
    const int64_t per_layer = height.count * width.count;
    const int64_t layer = window / per_layer;
    clear_slices_before(std::min(depth.start(layer) + depth.size, depth.grid));
    add_window({layer, window % per_layer / width.count, window % width.count}, output.data());
    if ((window + 1) % per_layer == 0) {
      answer_slices_before(layer + 1 < depth.count ? depth.start(layer + 1) : depth.grid);
    }
  }
  answer_.is_finite = is_finite_;
  return row + 1 == rows.end ? &answer_ : nullptr;
}

void Stitcher::begin_case(int64_t index) {
  const CaseOrigin origin = layout_.origin_of(index);
  const int64_t positions = positions_in(origin.extents);
  answer_ = {.index = index, .extents = origin.extents};
  if (output_.has_classes) {
    answer_.classes = std::span(classes_).first(positions);
  } else {
    answer_.values = std::span(values_).first(positions * output_.channels);
  }
  cleared_slices_ = answered_slices_ = 0;
  is_finite_ = true;
  if (layout_.is_whole_window(index)) return;

  const WindowTiling tiling = layout_.tiling_of(index);
  const Extents& extents = layout_.cases().at(index).extents;
  for (size_t i = 0; i < 3; ++i) {
    Axis& axis = axes_[i] = {tiling[i], weights_along(tiling[i])};
    axis.is_resampled = origin.extents[i] != axis.grid || origin.part.size[i] != extents[i];
    // A position's centre lies at (first + step * position) / unit in the grid. Whole numbers keep
    // a position that falls on a voxel exactly there.
    const int64_t unit = 2 * origin.extents[i] * extents[i];
    const int64_t step = 2 * origin.part.size[i] * axis.grid;
    const int64_t first =
        (step - unit) / 2 + 2 * origin.part.corner[i] * origin.extents[i] * axis.grid;
    for (int64_t position = 0; position < origin.extents[i]; ++position) {
      const int64_t place = std::clamp<int64_t>(first + step * position, 0, (axis.grid - 1) * unit);
      axis.taps.push_back(
          {place / unit, static_cast<float>(place % unit) / static_cast<float>(unit)});
    }
  }
  axes_ = by_slices(std::move(axes_), layout_);
}

float* Stitcher::line_at(int64_t z, int64_t y) {
  const auto& [depth, height, width] = axes_;
  return &slab_[(z % slices_in_slab(depth) * height.grid + y) * width.grid * output_.channels];
}

void Stitcher::clear_slices_before(int64_t end) {
  const int64_t floats = axes_[1].grid * axes_[2].grid * output_.channels;
  share_out(end - cleared_slices_, floats,
            [&](int64_t i) { std::fill_n(line_at(cleared_slices_ + i, 0), floats, 0.0F); });
  cleared_slices_ = end;
}

/// `window` has its number along each axis.
void Stitcher::add_window(const Extents& window, const float* output) {
  std::array<Range, 3> inside;
  std::array<const float*, 3> weights{};
  Extents corner{};
  for (size_t i = 0; i < 3; ++i) {
    inside[i] = inside_grid(axes_[i], window[i]);
    weights[i] = &axes_[i].weights[window[i] * axes_[i].size];
    corner[i] = axes_[i].start(window[i]);
  }
  const int64_t channels = output_.channels;
  const auto add_line = output_.has_classes ? add_probabilities : add_values;
  const int64_t x = inside[2].begin;
  share_out(inside[0].size() * inside[1].size(), inside[2].size() * channels, [&](int64_t line) {
    const int64_t z = inside[0].begin + line / inside[1].size();
    const int64_t y = inside[1].begin + line % inside[1].size();
    add_line(output + ((z * axes_[1].size + y) * axes_[2].size + x) * channels,
             std::span(weights[2] + x, inside[2].size()), weights[0][z] * weights[1][y], channels,
             line_at(corner[0] + z, corner[1] + y) + (corner[2] + x) * channels);
  });
}

/// No further window covers the grid's slices before `end`.
void Stitcher::answer_slices_before(int64_t end) {
  const std::vector<Tap>& taps = axes_[0].taps;
  const int64_t first = answered_slices_;
  while (answered_slices_ < std::ssize(taps) && taps[answered_slices_].high() < end) {
    ++answered_slices_;
  }
  const int64_t lines = std::ssize(axes_[1].taps);
  share_out((answered_slices_ - first) * lines, std::ssize(axes_[2].taps) * output_.channels,
            [&](int64_t line) { answer_line(first + line / lines, line % lines); });
}

void Stitcher::answer_line(int64_t z, int64_t y) {
  const Axis& width = axes_[2];
  const Tap down = axes_[0].taps[z];
  const Tap across = axes_[1].taps[y];
  const int64_t channels = output_.channels;
  const int64_t floats = width.grid * channels;
  const int64_t positions = std::ssize(width.taps);
  const ReadScratch scratch((2 * floats + positions * channels) * int64_t{sizeof(float)});
  auto* room = scratch.data<float>();
  const auto line_in = [&](int64_t slice, float* place) {
    return blended(line_at(slice, across.low), line_at(slice, across.high()), across.fraction,
                   floats, place);
  };
  const float* line = line_in(down.low, room);
  if (down.fraction > 0) {
    line = blended(line, line_in(down.high(), room + floats), down.fraction, floats, room);
  }
  if (width.is_resampled) {
    float* next = room + 2 * floats;
    for (const Tap& tap : width.taps) {
      const float* low = line + tap.low * channels;
      const float* high = line + tap.high() * channels;
      for (int64_t c = 0; c < channels; ++c) *next++ = low[c] + tap.fraction * (high[c] - low[c]);
    }
    line = room + 2 * floats;
  }
  store(line, (z * std::ssize(axes_[1].taps) + y) * positions, positions);
}

/// Of tied classes the first wins.
void Stitcher::store(const float* line, int64_t first_position, int64_t positions) {
  const int64_t channels = output_.channels;
  if (!are_finite(line, positions * channels)) is_finite_ = false;
  if (!output_.has_classes) {
    std::copy_n(line, positions * channels, &values_[first_position * channels]);
    return;
  }
  for (uint16_t& best : std::span(classes_).subspan(first_position, positions)) {
    best = static_cast<uint16_t>(std::max_element(line, line + channels) - line);
    line += channels;
  }
}

}  // namespace convoy
