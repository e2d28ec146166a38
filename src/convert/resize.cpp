#include "resize.h"

#include <zimg.h>

#include <cstdlib>
#include <cstring>
#include <memory>

#include "convoy/base/error.h"

namespace convoy {
namespace {

constexpr int64_t zimg_alignment = 64;

/// One channel as zimg takes it: floats, with each line aligned.
class Plane {
 public:
  Plane(int64_t lines, int64_t columns)
      : stride_(round_up(columns, zimg_alignment / sizeof(float))),
        values_(static_cast<float*>(std::aligned_alloc(zimg_alignment, lines * line_bytes())),
                std::free) {
    if (!values_) throw std::bad_alloc();
    // zimg reads whole vectors, and a stray NaN beside a line would spread into it.
    std::fill_n(values_.get(), lines * stride_, 0.0F);
  }

  float* line(int64_t index) const { return values_.get() + index * stride_; }
  int64_t stride() const { return stride_; }
  int64_t line_bytes() const { return stride_ * int64_t{sizeof(float)}; }

 private:
  int64_t stride_;
  std::unique_ptr<float, void (*)(void*)> values_;
};

struct PlaneSize {
  int64_t lines;
  int64_t columns;
};

zimg_image_format zimg_format_of(PlaneSize size) {
  zimg_image_format format;
  zimg_image_format_default(&format, ZIMG_API_VERSION);
  format.height = size.lines;
  format.width = size.columns;
  format.pixel_type = ZIMG_PIXEL_FLOAT;
  return format;
}

void require_zimg(bool succeeded) {
  if (succeeded) return;
  std::array<char, 256> cause{};
  zimg_get_last_error(cause.data(), cause.size());
  throw InputError(cat("it cannot be scaled: ", cause.data()));
}

class Scaler {
 public:
  Scaler(PlaneSize from, PlaneSize to) : graph_(build(from, to)), scratch_(1, scratch_floats()) {}

  /// The strides are in bytes.
  void run(const float* from, int64_t from_stride, float* to, int64_t to_stride) const {
    zimg_image_buffer_const source{.version = ZIMG_API_VERSION};
    source.plane[0] = {from, from_stride, ZIMG_BUFFER_MAX};
    zimg_image_buffer result{.version = ZIMG_API_VERSION};
    result.plane[0] = {to, to_stride, ZIMG_BUFFER_MAX};
    require_zimg(zimg_filter_graph_process(graph_.get(), &source, &result, scratch_.line(0),
                                           nullptr, nullptr, nullptr,
                                           nullptr) == ZIMG_ERROR_SUCCESS);
  }

 private:
  using Graph = std::unique_ptr<zimg_filter_graph, void (*)(zimg_filter_graph*)>;

  static Graph build(PlaneSize from, PlaneSize to) {
    zimg_graph_builder_params parameters;
    zimg_graph_builder_params_default(&parameters, ZIMG_API_VERSION);
    parameters.resample_filter = ZIMG_RESIZE_BILINEAR;
    const zimg_image_format source = zimg_format_of(from);
    const zimg_image_format result = zimg_format_of(to);
    Graph graph(zimg_filter_graph_build(&source, &result, &parameters), zimg_filter_graph_free);
    require_zimg(graph != nullptr);
    return graph;
  }

  int64_t scratch_floats() const {
    size_t bytes = 0;
    require_zimg(zimg_filter_graph_get_tmp_size(graph_.get(), &bytes) == ZIMG_ERROR_SUCCESS);
    return static_cast<int64_t>(bytes / sizeof(float)) + 1;
  }

  Graph graph_;
  Plane scratch_;
};

/// Like `image` in all but its size and its values.
Image blank_like(const Image& image, const Extents& size) {
  ImageFormat format = image.format;
  format.depth = format.is_volume() ? size[0] : 0;
  format.height = size[1];
  format.width = size[2];
  check_pixel_count(format);
  Image result(format);
  result.is_measurement = image.is_measurement;
  return result;
}

/// The index of a pixel's first value.
int64_t index_at(const ImageFormat& format, const Extents& place) {
  return ((place[0] * format.height + place[1]) * format.width + place[2]) * format.channels;
}

Extents corner_of(const Extents& part, const Extents& whole) {
  return {(whole[0] - part[0]) / 2, (whole[1] - part[1]) / 2, (whole[2] - part[2]) / 2};
}

/// Reads one channel of `count` pixels, from the value at `first` on.
void read_channel(const Image& image, int64_t first, int64_t count, float* line) {
  const int64_t step = image.format.channels;
  if (image.format.type == DType::u8) {  // Photographs, which are worth a loop without calls.
    for (int64_t x = 0; x < count; ++x) line[x] = image.bytes[first + x * step];
  } else {
    for (int64_t x = 0; x < count; ++x) line[x] = image.value(first + x * step);
  }
}

/// Takes each slice of `slices` as one long line, and scales across them.
Plane scaled_in_depth(Plane slices, int64_t depth, const Extents& size) {
  if (depth == size[0]) return slices;
  Plane result(size[0] * size[1], size[2]);
  const int64_t columns = size[1] * slices.stride();
  const int64_t slice_bytes = size[1] * slices.line_bytes();
  Scaler({depth, columns}, {size[0], columns})
      .run(slices.line(0), slice_bytes, result.line(0), slice_bytes);
  return result;
}

void write_channel(const Plane& plane, int64_t channel, Image& image) {
  const ImageFormat& format = image.format;
  for (int64_t line = 0, index = channel; line < format.slices() * format.height; ++line) {
    for (int64_t x = 0; x < format.width; ++x, index += format.channels) {
      image.set_value(index, plane.line(line)[x]);
    }
  }
}

}  // namespace

Extents extents_of(const ImageFormat& format) {
  return {format.slices(), format.height, format.width};
}

Image resized(const Image& image, const Extents& part, const Extents& size) {
  if (part == size) return centred(image, size, 0);
  Image result = blank_like(image, size);
  const auto [front, top, left] = corner_of(part, extents_of(image.format));
  const Scaler scaler({part[1], part[2]}, {size[1], size[2]});
  const Plane slice(part[1], part[2]);
  for (int64_t channel = 0; channel < image.format.channels; ++channel) {
    Plane slices(part[0] * size[1], size[2]);
    for (int64_t z = 0; z < part[0]; ++z) {
      for (int64_t y = 0; y < part[1]; ++y) {
        const int64_t first = index_at(image.format, {front + z, top + y, left}) + channel;
        read_channel(image, first, part[2], slice.line(y));
      }
      scaler.run(slice.line(0), slice.line_bytes(), slices.line(z * size[1]), slices.line_bytes());
    }
    write_channel(scaled_in_depth(std::move(slices), part[0], size), channel, result);
  }
  return result;
}

Image centred(Image image, const Extents& size, float fill) {
  const Extents found = extents_of(image.format);
  if (found == size) return image;
  Image result = blank_like(image, size);
  for (int64_t i = 0; fill != 0 && i < result.format.values(); ++i) result.set_value(i, fill);
  Extents shared{};
  for (size_t axis = 0; axis < 3; ++axis) shared[axis] = std::min(found[axis], size[axis]);
  const Extents from = corner_of(shared, found);
  const Extents to = corner_of(shared, size);
  const int64_t value_bytes = size_of(image.format.type);
  for (int64_t z = 0; z < shared[0]; ++z) {
    for (int64_t y = 0; y < shared[1]; ++y) {
      const int64_t source = index_at(image.format, {from[0] + z, from[1] + y, from[2]});
      const int64_t target = index_at(result.format, {to[0] + z, to[1] + y, to[2]});
      std::memcpy(&result.bytes[target * value_bytes], &image.bytes[source * value_bytes],
                  shared[2] * image.format.pixel_bytes());
    }
  }
  return result;
}

}  // namespace convoy
