#include <algorithm>
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/convert/convert.h"
#include "convoy/data/dataset.h"
#include "convoy/data/describe.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/image/grid.h"
#include "convoy/io/image/pictures.h"
#include "convoy/io/image/resize.h"

namespace convoy {
namespace {

constexpr int64_t grid_columns = 12;
constexpr int64_t max_grid_lines = 32;
constexpr int64_t unlabelled_grid_lines = 8;
constexpr int64_t max_tile_side = 128;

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
Image shown_image(Dataset& dataset, int64_t row) {
  const DatasetInfo& info = dataset.info();
  Image stored(format_of_shape(info.image_shape, info.pixel_type));
  RowBuffer buffer(info.fields(), 1);
  dataset.read({row, row + 1}, buffer, 0);
  std::copy_n(buffer.find<uint8_t>(field::image), info.image_bytes(), stored.bytes.begin());
  Picture slice = middle_slice(info.image_shape, shown_format(info.image_shape).channels,
                               [&](int64_t index) { return stored.value(index); });
  if (info.pixel_type != DType::u8) {
    const double black = std::ranges::min(slice.values);
    const double white = std::ranges::max(slice.values);
    const double scale = white > black ? 255 / (white - black) : 0;
    for (float& value : slice.values)
      value = static_cast<float>(std::round((value - black) * scale));
  }
  return image_of(slice);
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
  DatasetLocation shown = dataset;
  shown.split = split.name;
  const GridRows lines = choose_rows(shown, split);
  write_file(png, encode_png(draw_grid(*open_dataset(shown), lines).image()));
}

}  // namespace convoy
