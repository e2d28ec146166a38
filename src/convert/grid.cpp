#include <algorithm>
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/base/samples.h"
#include "convoy/convert/convert.h"
#include "convoy/data/cases.h"
#include "convoy/data/describe.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/image/grid.h"
#include "convoy/io/image/overlay.h"
#include "convoy/io/image/pictures.h"
#include "convoy/io/image/resize.h"
#include "preprocess.h"

namespace convoy {
namespace {

constexpr int64_t grid_columns = 12;
constexpr int64_t max_grid_lines = 32;
constexpr int64_t unlabelled_grid_lines = 8;
constexpr int64_t max_tile_side = 128;
constexpr int64_t case_grid_columns = 6;
constexpr int64_t case_grid_lines = 4;
constexpr int64_t case_tile_side = 256;

/// The dataset's rows to show, by line of the grid.
using GridRows = std::vector<std::vector<int64_t>>;

GridRows choose_rows(const DatasetLocation& dataset, const SplitDescription& split) {
  const int64_t classes = split.class_counts ? std::ssize(*split.class_counts) : 0;
  if (classes > max_grid_lines) {
    log_info("the grid shows the first {} of {} classes", max_grid_lines, classes);
  }
  if (classes > 0) {
    GridRows lines(std::min(classes, max_grid_lines));
    const std::vector<int32_t> labels = read_labels(dataset);
    for (int64_t row = 0; row < std::ssize(labels); ++row) {
      const int32_t label = labels[row];
      if (label < 0 || label >= std::ssize(lines)) continue;
      if (std::ssize(lines[label]) < grid_columns) lines[label].push_back(row);
    }
    return lines;
  }
  const int64_t count = std::min(split.samples, unlabelled_grid_lines * grid_columns);
  GridRows lines(ceil_div(count, grid_columns));
  for (int64_t row = 0; row < count; ++row) lines[row / grid_columns].push_back(row);
  return lines;
}

/// A grid shows colour where there are three channels or more.
ImageFormat shown_format(const Shape& shape) {
  return {shape[shape.size() - 3], shape[shape.size() - 2], shape.back() >= 3 ? 3 : 1};
}

/// Deeper types seldom fill their range, so each such image is stretched from black to white.
Image shown_slice(const Image& stored) {
  const Shape shape = stored.format.shape();
  Picture slice = middle_slice(shape, shown_format(shape).channels,
                               [&](int64_t index) { return stored.value(index); });
  if (stored.format.type != DType::u8) {
    const double black = std::ranges::min(slice.values);
    const double white = std::ranges::max(slice.values);
    const double scale = white > black ? 255 / (white - black) : 0;
    for (float& value : slice.values)
      value = static_cast<float>(std::round((value - black) * scale));
  }
  return image_of(slice);
}

Image shown_image(Dataset& dataset, int64_t row) {
  const DatasetInfo& info = dataset.info();
  Image stored(format_of_shape(info.image_shape, info.pixel_type));
  RowBuffer buffer(info.fields(), 1);
  dataset.read({row, row + 1}, buffer, 0);
  std::copy_n(buffer.find<uint8_t>(field::image), info.image_bytes(), stored.bytes.begin());
  return shown_slice(stored);
}

ImageFormat tile_format(ImageFormat format) {
  const int64_t longest = std::max({format.height, format.width, max_tile_side});
  format.height = ceil_div(format.height * max_tile_side, longest);
  format.width = ceil_div(format.width * max_tile_side, longest);
  return format;
}

PictureGrid draw_grid(Dataset& dataset, const GridRows& lines) {
  const ImageFormat shown = shown_format(dataset.info().image_shape);
  check_pixel_count(shown);
  const ImageFormat tile = tile_format(shown);
  int64_t columns = 1;
  for (const std::vector<int64_t>& line : lines) columns = std::max(columns, std::ssize(line));
  PictureGrid grid(tile, std::ssize(lines), columns);
  for (int64_t line = 0; line < std::ssize(lines); ++line) {
    for (int64_t column = 0; column < std::ssize(lines[line]); ++column) {
      const Image image = shown_image(dataset, lines[line][column]);
      grid.put(resized(image, extents_of(shown), extents_of(tile)), line, column);
    }
  }
  return grid;
}

/// The slice with the most positions of a class above 0, or without any the middle one.
int64_t most_labelled_slice(Cases& cases, int64_t index) {
  constexpr int64_t slab_slices = 32;
  const auto [depth, height, width] = cases.at(index).extents;
  int64_t best = depth / 2;
  int64_t most = 0;
  std::vector<uint16_t> slab(std::min(depth, slab_slices) * height * width);
  for (int64_t first = 0; depth > 1 && first < depth; first += slab_slices) {
    const Box box{{first, 0, 0}, {std::min(slab_slices, depth - first), height, width}};
    cases.read_extra(index, box, reinterpret_cast<std::byte*>(slab.data()));
    for (int64_t z = 0; z < box.size[0]; ++z) {
      const auto slice = std::span(slab).subspan(z * height * width, height * width);
      const int64_t count = std::ranges::count_if(slice, [](uint16_t value) { return value > 1; });
      if (count > most) best = first + z;
      most = std::max(most, count);
    }
  }
  return best;
}

/// The steps that fit a slice into a tile, in its true proportions.
Preprocessing fitting_steps(const Case& shown) {
  const auto length = [&](size_t axis) {
    return static_cast<double>(shown.extents[axis]) *
           (shown.spacing[axis] > 0 ? shown.spacing[axis] : 1);
  };
  const auto side = [&](size_t axis) {
    return std::max<int64_t>(
        1, std::llround(case_tile_side * length(axis) / std::max(length(1), length(2))));
  };
  return {.size = {side(1), side(2)}, .fit = "stretch"};
}

Image case_tile(Cases& cases, int64_t index) {
  const CaseFormat& format = cases.format();
  const Extents& extents = cases.at(index).extents;
  const bool has_mask = !format.extra.name.empty();
  const Box box{{has_mask ? most_labelled_slice(cases, index) : extents[0] / 2, 0, 0},
                {1, extents[1], extents[2]}};
  Image stored({extents[1], extents[2], format.channels, format.pixel_type});
  cases.read_image(index, box, reinterpret_cast<std::byte*>(stored.bytes.data()));
  std::vector<uint16_t> classes(extents[1] * extents[2], 1);
  if (has_mask) cases.read_extra(index, box, reinterpret_cast<std::byte*>(classes.data()));
  for (uint16_t& value : classes) value = value == 0 ? unlabelled_pixel : value - 1;

  // A volume's channels are modalities, and a mask shows best on one of them in grey.
  if (format.axes == 3) {
    Image first({extents[1], extents[2], 1, format.pixel_type});
    copy_channels(stored, {0, 1}, first, 0);
    stored = std::move(first);
  }
  const Preprocessing steps = fitting_steps(cases.at(index));
  const Picture drawn = overlaid(picture_of(preprocessed(shown_slice(stored), steps)),
                                 preprocessed_mask(std::move(classes), stored, steps));
  return centred(image_of(drawn), {1, case_tile_side, case_tile_side}, UINT8_MAX);
}

/// The cases are spread over the split, since neighbours are often slices of one scan.
PictureGrid draw_cases(Cases& cases) {
  const int64_t count = std::min(cases.count(), case_grid_lines * case_grid_columns);
  const int64_t columns = std::min(count, case_grid_columns);
  PictureGrid grid({case_tile_side, case_tile_side, 3}, ceil_div(count, columns), columns);
  for (int64_t i = 0; i < count; ++i)
    grid.put(case_tile(cases, i * cases.count() / count), i / columns, i % columns);
  return grid;
}

PictureGrid draw_split(const DatasetLocation& location, const SplitDescription& split) {
  const bool has_masks = is_among("masks", split.extras) && !split.class_counts;
  DatasetLocation with_masks = location;
  with_masks.content.kind = has_masks ? RowContent::Kind::mask : RowContent::Kind::nothing;
  if (is_stored_as_cases(location)) return draw_cases(*open_cases({with_masks}));
  try {
    if (has_masks) return draw_cases(*open_cases({with_masks}));
  } catch (const InputError& error) {  // Another program's masks may need a job's keys to be read.
    log_warning("the grid shows no masks: {}", error.what());
  }
  return draw_grid(*open_dataset(location), choose_rows(location, split));
}

}  // namespace

void write_grid(const DatasetLocation& dataset, const Path& png) {
  std::error_code absent;
  if (std::filesystem::equivalent(dataset.file, png, absent)) {
    throw InputError("the grid would replace {}; name another file, as in grid.png", dataset.file);
  }
  const std::vector<SplitDescription> splits = describe_dataset(dataset).splits;
  const auto train = std::ranges::find(splits, "train", &SplitDescription::name);
  const SplitDescription& split = train != splits.end() ? *train : splits.front();
  if (split.tokens) throw InputError("{} holds text; --grid needs images", dataset.file);
  if (!split.arrays.empty()) {
    throw InputError("{} holds named arrays; --grid needs images", dataset.file);
  }
  if (is_features_or_signal(split.shape)) {
    throw InputError("{} holds {}; --grid needs images", dataset.file,
                     describe_samples(split.shape));
  }
  DatasetLocation shown = dataset;
  shown.split = split.name;
  write_file(png, encode_png(draw_split(shown, split).image()));
}

}  // namespace convoy
