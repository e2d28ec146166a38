#include <algorithm>
#include <cmath>
#include <cstring>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/convert/convert.h"
#include "convoy/data/dataset.h"
#include "convoy/data/describe.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/image/resize.h"

namespace convoy {
namespace {

constexpr int64_t grid_columns = 12;
constexpr int64_t max_grid_lines = 32;
constexpr int64_t unlabelled_grid_lines = 8;
constexpr int64_t max_tile_side = 128;
constexpr int64_t gap = 2;

/// The dataset's rows to show, by line of the grid.
using GridRows = std::vector<std::vector<int64_t>>;

GridRows choose_rows(const DatasetLocation& dataset, const Tree& split) {
  const int64_t classes = std::ssize(split.at("class_counts").items());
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
  const int64_t count =
      std::min(split.at("samples").integer(), unlabelled_grid_lines * grid_columns);
  GridRows lines(ceil_div(count, grid_columns));
  for (int64_t row = 0; row < count; ++row) lines[row / grid_columns].push_back(row);
  return lines;
}

template <class Value>
double value_at(const std::vector<std::byte>& values, int64_t index) {
  Value value = 0;
  std::memcpy(&value, &values[index * sizeof value], sizeof value);
  return value;
}

/// Of a volume, the middle slice. Of more channels than can be shown, the first.
ImageFormat shown_format(const Shape& shape) {
  return {shape[shape.size() - 3], shape[shape.size() - 2], shape.back() >= 3 ? 3 : 1};
}

std::vector<double> shown_values(Dataset& dataset, int64_t row) {
  const DatasetInfo& info = dataset.info();
  std::vector<std::byte> stored(info.image_bytes());
  int32_t label = 0;
  dataset.read({row, row + 1}, stored.data(), &label);

  const auto read = info.pixel_type == DType::u8    ? value_at<uint8_t>
                    : info.pixel_type == DType::u16 ? value_at<uint16_t>
                                                    : value_at<float>;
  const ImageFormat format = shown_format(info.image_shape);
  const int64_t pixels = format.height * format.width;
  const int64_t first = info.image_shape.size() == 4 ? info.image_shape[0] / 2 * pixels : 0;
  std::vector<double> values;
  for (int64_t pixel = first; pixel < first + pixels; ++pixel) {
    for (int64_t channel = 0; channel < format.channels; ++channel) {
      values.push_back(read(stored, pixel * info.image_shape.back() + channel));
    }
  }
  return values;
}

/// Deeper types seldom fill their range, so each such image is stretched from black to white.
Image picture_of(Dataset& dataset, int64_t row) {
  const std::vector<double> values = shown_values(dataset, row);
  const bool stretch = dataset.info().pixel_type != DType::u8;
  const double black = stretch ? std::ranges::min(values) : 0;
  const double white = stretch ? std::ranges::max(values) : 255;
  const double scale = white > black ? 255 / (white - black) : 0;
  Image image(shown_format(dataset.info().image_shape));
  for (size_t i = 0; i < values.size(); ++i) {
    image.bytes[i] = static_cast<uint8_t>(std::lround((values[i] - black) * scale));
  }
  return image;
}

ImageFormat tile_format(ImageFormat format) {
  const int64_t longest = std::max({format.height, format.width, max_tile_side});
  format.height = ceil_div(format.height * max_tile_side, longest);
  format.width = ceil_div(format.width * max_tile_side, longest);
  return format;
}

Image draw_grid(Dataset& dataset, const GridRows& lines) {
  const ImageFormat shown = shown_format(dataset.info().image_shape);
  check_pixel_count(shown);
  const ImageFormat tile = tile_format(shown);
  int64_t columns = 1;
  for (const std::vector<int64_t>& line : lines) columns = std::max(columns, std::ssize(line));
  Image grid({gap + std::ssize(lines) * (tile.height + gap), gap + columns * (tile.width + gap),
              tile.channels});
  std::ranges::fill(grid.bytes, 255);
  for (int64_t line = 0; line < std::ssize(lines); ++line) {
    for (int64_t column = 0; column < std::ssize(lines[line]); ++column) {
      const Image image =
          resized(picture_of(dataset, lines[line][column]), extents_of(shown), extents_of(tile));
      for (int64_t y = 0; y < tile.height; ++y) {
        std::copy_n(
            image.at(y, 0), tile.line_bytes(),
            grid.at(gap + line * (tile.height + gap) + y, gap + column * (tile.width + gap)));
      }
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
  const Tree splits = describe_dataset(dataset).at("splits");
  DatasetLocation shown = dataset;
  shown.split = splits.has("train") ? "train" : splits.keys().front();
  if (splits.at(shown.split).has("tokens")) {
    throw InputError("{} holds text; --grid needs images", dataset.file);
  }
  const GridRows lines = choose_rows(shown, splits.at(shown.split));
  write_file(png, encode_png(draw_grid(*open_dataset(shown), lines)));
}

}  // namespace convoy
