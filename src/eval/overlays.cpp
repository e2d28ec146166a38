#include "overlays.h"

#include <algorithm>
#include <cmath>

#include "convoy/io/image/grid.h"
#include "convoy/io/image/overlay.h"
#include "convoy/io/image/pictures.h"

namespace convoy {
namespace {

constexpr int64_t most_overlaid_cases = 4;
constexpr int64_t overlay_columns = 3;
constexpr ImageFormat overlay_tile{.height = 192, .width = 192, .channels = 3};

std::vector<int64_t> cases_to_overlay(const Cases& cases) {
  std::vector<int64_t> shown(std::min(cases.count(), most_overlaid_cases));
  for (int64_t i = 0; i < std::ssize(shown); ++i) {
    shown[i] = share_of({0, cases.count()}, std::ssize(shown), i).begin;
  }
  return shown;
}

/// A slice as it fits into a tile, in its true proportions.
struct FittedSlice {
  explicit FittedSlice(const Case& one) {
    const bool has_spacing = one.spacing[1] > 0 && one.spacing[2] > 0;
    const auto length = [&](size_t axis) {
      return static_cast<double>(one.extents[axis]) * (has_spacing ? one.spacing[axis] : 1);
    };
    const double scale = static_cast<double>(overlay_tile.width) / std::max(length(1), length(2));
    height = std::max<int64_t>(std::llround(scale * length(1)), 1);
    width = std::max<int64_t>(std::llround(scale * length(2)), 1);
    for (int64_t y = 0; y < height; ++y) {
      const int64_t line = (2 * y + 1) * one.extents[1] / (2 * height);
      for (int64_t x = 0; x < width; ++x) {
        pixels.push_back(line * one.extents[2] + (2 * x + 1) * one.extents[2] / (2 * width));
      }
    }
  }

  int64_t height = 0;
  int64_t width = 0;
  std::vector<int64_t> pixels;  ///< For each pixel of the result, the nearest one in the slice.
};

/// A few outliers, such as metal in a CT scan, would leave all else one grey.
void stretch_without_outliers(Picture& picture) {
  std::vector<float> sorted = picture.values;
  std::ranges::sort(sorted);
  const size_t outliers = sorted.size() / 200;
  const float low = sorted[outliers];
  const float high = sorted[sorted.size() - 1 - outliers];
  if (low < high) {
    for (float& value : picture.values) value = std::clamp(value, low, high);
  }
  scale_to_levels({&picture, 1}, true);
}

}  // namespace

Overlays::Overlays(Cases& cases)
    : cases_(cases),
      shown_(cases_to_overlay(cases)),
      tiles_(shown_.size() * overlay_columns * overlay_tile.bytes()) {}

void Overlays::consider(const StitchedCase& answer, int64_t first_slice,
                        std::span<const uint16_t> mask) {
  if (!is_among(answer.index, shown_)) return;
  const int64_t area = answer.extents[1] * answer.extents[2];
  for (int64_t i = 0; i < std::ssize(mask) / area; ++i) {
    const std::span<const uint16_t> slice = mask.subspan(i * area, area);
    const int64_t labelled = std::ranges::count_if(slice, [](uint16_t value) { return value > 1; });
    // Of slices that tie, as all do without any foreground, the one nearest the middle wins.
    if (labelled < labelled_ + (first_slice + i > answer.extents[0] / 2 ? 1 : 0)) continue;
    labelled_ = labelled;
    slice_ = first_slice + i;
    mask_.assign(slice.begin(), slice.end());
  }
}

/// Returns the values of those `pixels` of the chosen slice. Three channels of a flat image are
/// taken for colours, and of any other image only the first channel is shown.
Picture Overlays::grey_or_colour_slice(int64_t index, std::span<const int64_t> pixels) const {
  const CaseFormat& format = cases_.format();
  const Extents& extents = cases_.at(index).extents;
  Image slice({extents[1], extents[2], format.channels, format.pixel_type});
  cases_.read_image(index, {{slice_, 0, 0}, {1, extents[1], extents[2]}},
                    reinterpret_cast<std::byte*>(slice.bytes.data()));
  Picture picture{.channels = format.axes == 2 && format.channels == 3 ? 3 : 1};
  for (const int64_t pixel : pixels) {
    for (int64_t c = 0; c < picture.channels; ++c) {
      picture.values.push_back(slice.value(pixel * format.channels + c));
    }
  }
  stretch_without_outliers(picture);
  return picture;
}

void Overlays::end_case(const StitchedCase& answer) {
  const auto found = std::ranges::find(shown_, answer.index);
  if (found == shown_.end()) return;
  const FittedSlice fitted(cases_.at(answer.index));
  Picture picture = grey_or_colour_slice(answer.index, fitted.pixels);
  picture.height = fitted.height;
  picture.width = fitted.width;
  uint8_t* next = &tiles_[(found - shown_.begin()) * overlay_columns * overlay_tile.bytes()];
  const auto draw = [&](const auto& class_at) {
    const Image tile = centred(image_of(overlaid(picture, transformed(fitted.pixels, class_at))),
                               extents_of(overlay_tile), white_of(overlay_tile.type));
    next = std::ranges::copy(tile.bytes, next).out;
  };
  draw([](int64_t) { return uint16_t{0}; });
  draw([&](int64_t pixel) {
    return mask_[pixel] == 0 ? unlabelled_pixel : static_cast<uint16_t>(mask_[pixel] - 1);
  });
  draw([&](int64_t pixel) { return answer.classes[slice_ * std::ssize(mask_) + pixel]; });
  labelled_ = -1;
}

void Overlays::collect(Communicator& ranks, const CaseOwners& owners) {
  const auto shown_before = [&](int64_t index) {
    return std::ranges::lower_bound(shown_, index) - shown_.begin();
  };
  collect_rows(ranks, tiles_, overlay_columns * overlay_tile.bytes(), [&](int rank) {
    const Range cases = owners.cases_of(rank);
    return Range{shown_before(cases.begin), shown_before(cases.end)};
  });
}

Picture Overlays::picture() const {
  PictureGrid grid(overlay_tile, std::ssize(shown_), overlay_columns);
  Image tile(overlay_tile);
  for (int64_t i = 0; i < std::ssize(shown_) * overlay_columns; ++i) {
    std::copy_n(&tiles_[i * overlay_tile.bytes()], overlay_tile.bytes(), tile.bytes.begin());
    grid.put(tile, i / overlay_columns, i % overlay_columns);
  }
  return picture_of(grid.image());
}

std::vector<std::string> Overlays::names() const {
  return transformed(shown_, [&](int64_t index) { return cases_.at(index).name; });
}

ImageFormat Overlays::format_for(const Cases& cases) {
  return PictureGrid::format_for(overlay_tile, std::ssize(cases_to_overlay(cases)),
                                 overlay_columns);
}

int64_t Overlays::host_bytes(const Cases& cases) {
  // The tiles, the grid in bytes and in floats, and what a PNG's encoder holds.
  constexpr int64_t bytes_per_value = 10;
  const CaseFormat& format = cases.format();
  int64_t area = 0;
  for (const int64_t index : cases_to_overlay(cases)) {
    area = std::max(area, cases.at(index).extents[1] * cases.at(index).extents[2]);
  }
  return format_for(cases).values() * bytes_per_value +
         area * (format.pixel_bytes() + size_of(DType::u16));
}

}  // namespace convoy
