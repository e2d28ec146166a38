#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/data/patches.h"
#include "convoy/io/read_pool.h"

namespace convoy {
namespace {

/// Where the centre of a voxel of the grid lies among the case's voxels, along one axis.
struct Tap {
  int64_t below = 0;
  int64_t above = 0;  ///< It is the same voxel where the weight is 0.
  int64_t nearest = 0;
  float weight = 0;  ///< That of the voxel above.
};

/// Whole numbers keep an axis that is not resampled exact.
Tap tap_at(int64_t place, int64_t grid, int64_t extent) {
  const int64_t centre = (2 * place + 1) * extent;  // It counts in 1 / (2 * grid) of a voxel.
  const int64_t from_first = std::clamp(centre - grid, int64_t{0}, 2 * grid * (extent - 1));
  const int64_t below = from_first / (2 * grid);
  const int64_t rest = from_first % (2 * grid);
  return {below, below + (rest > 0 ? 1 : 0), centre / (2 * grid),
          static_cast<float>(static_cast<double>(rest) / static_cast<double>(2 * grid))};
}

/// What becomes of one channel's values.
struct ValueMap {
  double zero = 0;
  double scale = 1;
  double lowest = -std::numeric_limits<double>::infinity();
  double highest = std::numeric_limits<double>::infinity();

  template <class Value>
  Value apply(float value) const {
    if constexpr (std::is_integral_v<Value>) {
      return static_cast<Value>(std::lrint(value));
    } else {
      return static_cast<float>(std::clamp((value - zero) * scale, lowest, highest));
    }
  }
};

template <class Value>
std::vector<Value> for_each_axis(std::vector<Value> values, size_t axes, const char* key) {
  if (values.size() == 1) values.assign(axes, Value{values[0]});
  if (values.size() == axes) return values;
  throw InputError(
      "{} has {} numbers, but the cases have {} axes; give one for each, or one for all", key,
      values.size(), axes);
}

float mix(float below, float above, float weight) {
  return below + (above - below) * weight;
}

}  // namespace

/// Where one patch lies on a case.
class PatchCutter::Placement {
 public:
  Placement(const Box& patch, const Extents& grid, const Extents& extents)
      : size_(patch.size), memory_(scratch_bytes(patch.size)), resamples_(grid != extents) {
    Tap* next = memory_.data<Tap>();
    for (size_t axis = 0; axis < 3; ++axis) {
      const Range inside = intersect(patch.along(axis), {0, grid[axis]});
      if (inside.empty()) {
        source_ = {};
        return;
      }
      first_[axis] = inside.begin - patch.corner[axis];
      taps_[axis] = std::span(next, inside.size());
      const int64_t start = tap_at(inside.begin, grid[axis], extents[axis]).below;
      for (int64_t place = inside.begin; place < inside.end; ++place) {
        const Tap tap = tap_at(place, grid[axis], extents[axis]);
        *next++ = {tap.below - start, tap.above - start, tap.nearest - start, tap.weight};
      }
      source_.corner[axis] = start;
      source_.size[axis] = taps_[axis].back().above + 1;
    }
  }

  static int64_t scratch_bytes(const Extents& size) {
    return (size[0] + size[1] + size[2]) * int64_t{sizeof(Tap)};
  }

  /// The voxels of the case that the patch needs. There are none if it lies outside.
  const Box& source() const { return source_; }
  bool is_outside() const { return positions_in(source_.size) == 0; }

  /// Whether the patch is just those voxels.
  bool is_plain() const { return !resamples_ && source_.size == size_; }

  /// Fills the patch with `padding` if it reaches outside the grid.
  template <class Value>
  void pad(Value padding, int64_t channels, Value* patch) const {
    const Extents inside{std::ssize(taps_[0]), std::ssize(taps_[1]), std::ssize(taps_[2])};
    if (inside != size_) std::fill_n(patch, positions_in(size_) * channels, padding);
  }

  /// These write the part of the patch that lies on the grid, from the values of source().
  void take_nearest(const uint16_t* values, uint16_t* patch) const {
    visit_lines([&](const Tap& z, const Tap& y, int64_t first) {
      const uint16_t* line = values + line_start(z.nearest, y.nearest);
      for (const Tap& x : taps_[2]) patch[first++] = line[x.nearest];
    });
  }

  template <class From, class To>
  void interpolate(const From* values, std::span<const ValueMap> maps, To* patch) const {
    const int64_t channels = std::ssize(maps);
    visit_lines([&](const Tap& z, const Tap& y, int64_t first) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const auto line = [&](int64_t slice, int64_t row) {
          return values + line_start(slice, row) * channels + channel;
        };
        const std::array lines{line(z.below, y.below), line(z.below, y.above),
                               line(z.above, y.below), line(z.above, y.above)};
        To* out = patch + first * channels + channel;
        for (const Tap& x : taps_[2]) {
          const auto along = [&](const From* from) {
            return mix(from[x.below * channels], from[x.above * channels], x.weight);
          };
          const float value = !resamples_
                                  ? lines[0][x.below * channels]
                                  : mix(mix(along(lines[0]), along(lines[1]), y.weight),
                                        mix(along(lines[2]), along(lines[3]), y.weight), z.weight);
          out[(&x - taps_[2].data()) * channels] = maps[channel].apply<To>(value);
        }
      }
    });
  }

 private:
  int64_t line_start(int64_t slice, int64_t row) const {
    return (slice * source_.size[1] + row) * source_.size[2];
  }

  /// Calls visit(its taps, the patch's position at which it starts) for each line on the grid.
  template <class Visit>
  void visit_lines(const Visit& visit) const {
    for (int64_t z = 0; z < std::ssize(taps_[0]); ++z) {
      for (int64_t y = 0; y < std::ssize(taps_[1]); ++y) {
        visit(taps_[0][z], taps_[1][y],
              ((first_[0] + z) * size_[1] + first_[1] + y) * size_[2] + first_[2]);
      }
    }
  }

  Extents size_;
  ReadScratch memory_;
  bool resamples_;
  Extents first_{};                           // This is the patch's first position on the grid.
  std::array<std::span<const Tap>, 3> taps_;  // They count from the corner of the source.
  Box source_;
};

PatchCutter::PatchCutter(Cases& cases, const PatchSpec& spec) : cases_(cases), spec_(spec) {
  const CaseFormat& format = cases.format();
  size_ = extents_in(for_each_axis(spec.size, format.axes, "data.patch.size"), format.axes);
  if (element_count(format.image_shape(size_)) > input_limit::sample_values) {
    throw InputError("a patch of {} is over the limit of {} values; make it smaller",
                     format_shape(format.image_shape(size_)), input_limit::sample_values);
  }
  std::vector<IntensityRule>& rules = spec_.intensities;
  if (rules.size() <= 1)
    rules.assign(format.channels, rules.empty() ? IntensityRule() : IntensityRule(rules[0]));
  if (std::ssize(rules) != format.channels) {
    throw InputError(
        "data.z_score or data.window lists {} channels, but the cases have {}; give a value for "
        "each, or one for all",
        rules.size(), format.channels);
  }
  changes_intensities_ = std::ranges::any_of(
      rules, [](const IntensityRule& rule) { return rule.z_score || rule.window; });
  if (spec.spacing.empty()) return;
  std::ranges::copy(for_each_axis(spec.spacing, format.axes, "data.spacing"),
                    spacing_.end() - format.axes);
  for (int64_t index = 0; index < cases.count(); ++index) require_resamplable(cases.at(index));
}

void PatchCutter::require_resamplable(const Case& source) const {
  // Thick slices are far off along one axis, but only another unit is so along all of them.
  constexpr double most_ratio = 20;
  const size_t axes = cases_.format().axes;
  bool is_far_off = true;
  double positions = 1;
  for (size_t axis = 3 - axes; axis < 3; ++axis) {
    if (source.spacing[axis] <= 0) {
      throw InputError("the spacing of {} is not known, so data.spacing cannot apply; remove it",
                       source.name);
    }
    const double ratio = source.spacing[axis] / spacing_[axis];
    is_far_off = is_far_off && std::max(ratio, 1 / ratio) > most_ratio;
    positions *= std::max(static_cast<double>(source.extents[axis]) * ratio, 1.0);
  }
  if (is_far_off) {
    const auto text_of = [&](std::span<const double> spacing) {
      return fmt::format("{:.4g}", fmt::join(spacing.last(axes), "x"));
    };
    throw InputError(
        "{} has voxels of {}, but data.spacing is {}, which is over {} times off along every axis; "
        "give both in one unit",
        source.name, text_of(source.spacing), text_of(spacing_), most_ratio);
  }
  if (positions <= input_limit::sample_values) return;
  throw InputError(
      "at data.spacing, {} would be over the limit of {} positions; choose a coarser spacing, in "
      "the unit of the cases' own",
      source.name, input_limit::sample_values);
}

Extents PatchCutter::grid_of(int64_t index) const {
  const Case& source = cases_.at(index);
  Extents grid = source.extents;
  for (size_t axis = 0; axis < 3; ++axis) {
    if (spacing_[axis] == 0) continue;
    const double length = static_cast<double>(grid[axis]) * source.spacing[axis];
    grid[axis] = std::max<int64_t>(std::llround(length / spacing_[axis]), 1);
  }
  return grid;
}

Extents PatchCutter::on_grid(int64_t index, const Extents& position) const {
  Extents place = grid_of(index);
  for (size_t axis = 0; axis < 3; ++axis) {
    place[axis] = tap_at(position[axis], cases_.at(index).extents[axis], place[axis]).nearest;
  }
  return place;
}

DType PatchCutter::pixel_type() const {
  return changes_intensities_ ? DType::f32 : cases_.format().pixel_type;
}

void PatchCutter::describe(DatasetInfo& info) const {
  const CaseFormat& format = cases_.format();
  Extents source{1, 1, 1};  // No patch needs more of its case.
  for (int64_t index = 0; index < cases_.count(); ++index) {
    const Extents& extents = cases_.at(index).extents;
    const Extents grid = grid_of(index);
    for (size_t axis = 0; axis < 3; ++axis) {
      const int64_t needed = extents[axis] == grid[axis]
                                 ? size_[axis]
                                 : ceil_div(size_[axis] * extents[axis], grid[axis]) + 2;
      source[axis] = std::max(source[axis], std::min(needed, extents[axis]));
    }
  }
  info.image_shape = format.image_shape(size_);
  info.pixel_type = pixel_type();
  info.extra = format.extra_field(size_);
  info.row_cost = cases_.cost_of(source);
  constexpr int64_t alignment_bytes = 64;
  const int64_t channels =
      format.channels + (format.extra.name.empty() ? 0 : format.extra.shape[0]);
  info.scratch_bytes +=
      Placement::scratch_bytes(size_) + channels * int64_t{sizeof(ValueMap)} +
      positions_in(source) * std::max(format.pixel_bytes(), format.extra_bytes()) +
      info.row_cost.scratch_bytes + alignment_bytes;
}

void PatchCutter::cut(int64_t index, const Extents& corner, RowBuffer& out, int64_t row) const {
  const Placement place({corner, size_}, grid_of(index), cases_.at(index).extents);
  if (auto* label = out.find<int32_t>(field::label, row)) *label = 0;
  if (std::byte* image = out.find(field::image, row)) cut_image(index, place, image);
  if (std::byte* extra = out.find(cases_.format().extra.name, row)) cut_extra(index, place, extra);
}

void PatchCutter::cut_image(int64_t index, const Placement& place, std::byte* out) const {
  const CaseFormat& format = cases_.format();
  if (place.is_plain() && !changes_intensities_) {
    return cases_.read_image(index, place.source(), out);
  }
  place.pad(std::byte{0}, format.channels * size_of(pixel_type()), out);
  if (place.is_outside()) return;
  const ReadScratch map_memory(format.channels * int64_t{sizeof(ValueMap)});
  const std::span maps(map_memory.data<ValueMap>(), format.channels);
  for (int64_t channel = 0; channel < format.channels; ++channel) {
    const IntensityRule& rule = spec_.intensities[channel];
    if (rule.z_score) {
      const ChannelStatistics& own = cases_.statistics(index)[channel];
      maps[channel] = {own.mean, own.deviation > 0 ? 1 / own.deviation : 0};
    } else if (rule.window) {
      maps[channel] = {rule.window->low, 1 / (rule.window->high - rule.window->low), 0, 1};
    } else {
      maps[channel] = {0, 1.0 / white_of(format.pixel_type)};
    }
  }
  const ReadScratch stored(positions_in(place.source().size) * format.pixel_bytes());
  cases_.read_image(index, place.source(), stored.data());
  const DecodingTurn turn;
  with_pixel_type(format.pixel_type, [&]<class Value>(Value) {
    const Value* values = stored.data<Value>();
    if (changes_intensities_) return place.interpolate(values, maps, reinterpret_cast<float*>(out));
    place.interpolate(values, maps, reinterpret_cast<Value*>(out));
  });
}

void PatchCutter::cut_extra(int64_t index, const Placement& place, std::byte* out) const {
  const CaseFormat& format = cases_.format();
  if (place.is_plain()) return cases_.read_extra(index, place.source(), out);
  const int64_t channels = format.extra.shape[0];
  const bool is_mask = format.extra.dtype == DType::u16;
  if (is_mask) {
    place.pad(uint16_t{0}, channels, reinterpret_cast<uint16_t*>(out));
  } else {
    place.pad(std::numeric_limits<float>::quiet_NaN(), channels, reinterpret_cast<float*>(out));
  }
  if (place.is_outside()) return;
  const ReadScratch stored(positions_in(place.source().size) * format.extra_bytes());
  cases_.read_extra(index, place.source(), stored.data());
  const DecodingTurn turn;
  if (is_mask) return place.take_nearest(stored.data<uint16_t>(), reinterpret_cast<uint16_t*>(out));
  const ReadScratch map_memory(channels * int64_t{sizeof(ValueMap)});
  const std::span maps(map_memory.data<ValueMap>(), channels);
  std::ranges::fill(maps, ValueMap());
  place.interpolate(stored.data<float>(), maps, reinterpret_cast<float*>(out));
}

}  // namespace convoy
