#include "convoy/io/image/resize.h"

#include <zimg.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include "convoy/base/error.h"

namespace convoy {
namespace {

constexpr int64_t zimg_alignment = 64;

/// Values as zimg takes them: floats, with each line aligned.
class Plane {
 public:
  Plane(int64_t lines, int64_t columns)
      : stride_(round_up(columns, zimg_alignment / sizeof(float))),
        values_(static_cast<float*>(std::aligned_alloc(zimg_alignment, lines * line_bytes())),
                std::free) {
    if (!values_) throw std::bad_alloc();
    // zimg reads whole vectors, and a stray NaN beside a line would spread into it.
    for (int64_t y = 0; y < lines; ++y) std::fill(line(y) + columns, line(y + 1), 0.0F);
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
  throw InputError("it cannot be scaled: {}", cause.data());
}

using ZimgGraph = std::shared_ptr<zimg_filter_graph>;

/// Building a graph costs more than running it, and photographs come in few sizes once they are
/// reduced and cropped. Threads may share a graph.
struct KeptGraphs {
  static constexpr size_t most = 1024;
  std::mutex mutex;
  std::map<std::array<int64_t, 4>, ZimgGraph> by_sizes;
};

KeptGraphs& kept_graphs() {
  static KeptGraphs kept;
  return kept;
}

class Scaler {
 public:
  Scaler(PlaneSize from, PlaneSize to)
      : from_(from), graph_(graph_for(from, to)), scratch_(1, scratch_floats()) {
    std::fill_n(scratch_.line(0), scratch_.stride(), 0.0F);
  }

  /// The strides are in bytes.
  void run(const float* from, int64_t from_stride, float* to, int64_t to_stride) const {
    process({from, from_stride, ZIMG_BUFFER_MAX}, to, to_stride, nullptr, nullptr);
  }

  /// Calls fill(y, range of columns, line) just before those values are needed. Only a few lines
  /// exist at a time, so they stay in the processor's cache.
  template <class Fill>
  void run_on_demand(const Fill& fill, const Plane& to) const {
    unsigned lines = 0;
    require_zimg(zimg_filter_graph_get_input_buffering(graph_.get(), &lines) == ZIMG_ERROR_SUCCESS);
    const unsigned mask = zimg_select_buffer_mask(lines);
    const Plane ring(mask == ZIMG_BUFFER_MAX ? from_.lines : mask + 1, from_.columns);
    auto fill_ring = [&](unsigned y, Range columns) { fill(y, columns, ring.line(y & mask)); };
    const auto callback = [](void* user, unsigned y, unsigned left, unsigned right) {
      (*static_cast<decltype(fill_ring)*>(user))(y, {left, right});
      return 0;
    };
    process({ring.line(0), ring.line_bytes(), mask}, to.line(0), to.line_bytes(), callback,
            &fill_ring);
  }

 private:
  struct Lines {
    const float* first;
    int64_t stride;
    unsigned mask;
  };

  void process(Lines from, float* to, int64_t to_stride, zimg_filter_graph_callback fill,
               void* user) const {
    zimg_image_buffer_const source{.version = ZIMG_API_VERSION};
    source.plane[0] = {from.first, from.stride, from.mask};
    zimg_image_buffer result{.version = ZIMG_API_VERSION};
    result.plane[0] = {to, to_stride, ZIMG_BUFFER_MAX};
    require_zimg(zimg_filter_graph_process(graph_.get(), &source, &result, scratch_.line(0), fill,
                                           user, nullptr, nullptr) == ZIMG_ERROR_SUCCESS);
  }

  static ZimgGraph graph_for(PlaneSize from, PlaneSize to) {
    auto& [mutex, kept] = kept_graphs();
    const std::array key{from.lines, from.columns, to.lines, to.columns};
    std::unique_lock lock(mutex);
    if (const auto found = kept.find(key); found != kept.end()) return found->second;
    lock.unlock();
    ZimgGraph graph = build(from, to);
    lock.lock();
    if (kept.size() == KeptGraphs::most) kept.clear();
    return kept[key] = graph;
  }

  static ZimgGraph build(PlaneSize from, PlaneSize to) {
    zimg_graph_builder_params parameters;
    zimg_graph_builder_params_default(&parameters, ZIMG_API_VERSION);
    parameters.resample_filter = ZIMG_RESIZE_BILINEAR;
    const zimg_image_format source = zimg_format_of(from);
    const zimg_image_format result = zimg_format_of(to);
    ZimgGraph graph(zimg_filter_graph_build(&source, &result, &parameters), zimg_filter_graph_free);
    require_zimg(graph != nullptr);
    return graph;
  }

  int64_t scratch_floats() const {
    size_t bytes = 0;
    require_zimg(zimg_filter_graph_get_tmp_size(graph_.get(), &bytes) == ZIMG_ERROR_SUCCESS);
    return static_cast<int64_t>(bytes / sizeof(float)) + 1;
  }

  PlaneSize from_;
  ZimgGraph graph_;
  Plane scratch_;
};

/// Like `image` in all but its size and its values.
Image blank_like(const Image& image, const Extents& size) {
  ImageFormat format = image.format;
  format.depth = format.is_volume() ? size[0] : 0;
  format.height = size[1];
  format.width = size[2];
  check_pixel_count(format);
  Image result = image.with_format(format);
  result.spacing = {};
  return result;
}

/// The index of a pixel's first value.
int64_t index_at(const ImageFormat& format, const Extents& place) {
  return ((place[0] * format.height + place[1]) * format.width + place[2]) * format.channels;
}

Extents corner_of(const Extents& part, const Extents& whole) {
  return {(whole[0] - part[0]) / 2, (whole[1] - part[1]) / 2, (whole[2] - part[2]) / 2};
}

/// Reads `count` values, from the one at `first` on.
void read_line(const Image& image, int64_t first, int64_t count, float* line) {
  int64_t x = 0;
  if (image.format.type == DType::u8) {  // Photographs, in runs that the compiler vectorises.
    for (std::array<uint8_t, 16> run{}; x + std::ssize(run) <= count; x += std::ssize(run)) {
      std::memcpy(run.data(), &image.bytes[first + x], run.size());
      for (int64_t i = 0; i < std::ssize(run); ++i) line[x + i] = run[i];
    }
  }
  for (; x < count; ++x) line[x] = image.value(first + x);
}

/// Each line of `pixels` becomes a line for each channel. Inlined, its loop runs out of registers.
[[gnu::noinline]] void part_channels(const Plane& pixels, PlaneSize size, int64_t channels,
                                     const Plane& parted) {
  for (int64_t line = 0; line < size.lines * channels; ++line) {
    const float* from = pixels.line(line / channels) + line % channels;
    float* to = parted.line(line);
    for (int64_t x = 0; x < size.columns; ++x) to[x] = from[x * channels];
  }
}

/// The reverse, for all slices.
void join_channels(const Plane& parted, Image& image) {
  const ImageFormat format = image.format;
  for (int64_t line = 0; line < format.slices() * format.height * format.channels; ++line) {
    int64_t index = index_at(format, {0, line / format.channels, 0}) + line % format.channels;
    for (int64_t x = 0; x < format.width; ++x, index += format.channels) {
      image.set_value(index, parted.line(line)[x]);
    }
  }
}

/// Scales each slice of the central `part`, and parts its channels. The height comes first, since
/// that takes the channels as they lie and leaves fewer lines to part.
Plane scaled_slices(const Image& image, const Extents& part, const Extents& size) {
  const Extents corner = corner_of(part, extents_of(image.format));
  const int64_t channels = image.format.channels;
  const int64_t values = part[2] * channels;
  const int64_t lines = size[1] * channels;
  const Scaler down({part[1], values}, {size[1], values});
  const Scaler across({lines, part[2]}, {lines, size[2]});
  const Plane lower(size[1], values);
  const Plane parted(lines, part[2]);
  Plane result(part[0] * lines, size[2]);
  for (int64_t z = 0; z < part[0]; ++z) {
    const auto fill = [&](int64_t y, Range columns, float* line) {
      const int64_t first = index_at(image.format, {corner[0] + z, corner[1] + y, corner[2]});
      read_line(image, first + columns.begin, columns.size(), line + columns.begin);
    };
    down.run_on_demand(fill, lower);
    part_channels(lower, {size[1], part[2]}, channels, parted);
    across.run(parted.line(0), parted.line_bytes(), result.line(z * lines), result.line_bytes());
  }
  return result;
}

/// Takes each of `depth` slices as one long line, and scales across them.
Plane scaled_in_depth(Plane slices, PlaneSize slice, int64_t depth, int64_t new_depth) {
  if (depth == new_depth) return slices;
  Plane result(new_depth * slice.lines, slice.columns);
  const int64_t columns = slice.lines * slices.stride();
  const int64_t slice_bytes = slice.lines * slices.line_bytes();
  Scaler({depth, columns}, {new_depth, columns})
      .run(slices.line(0), slice_bytes, result.line(0), slice_bytes);
  return result;
}

}  // namespace

void forget_resizing_filters() {
  const std::lock_guard lock(kept_graphs().mutex);
  kept_graphs().by_sizes.clear();
}

Extents extents_of(const ImageFormat& format) {
  return {format.slices(), format.height, format.width};
}

Image resized(const Image& image, const Extents& part, const Extents& size) {
  if (part == size) return centred(image, size, 0);
  Image result = blank_like(image, size);
  const PlaneSize slice{size[1] * image.format.channels, size[2]};
  join_channels(scaled_in_depth(scaled_slices(image, part, size), slice, part[0], size[0]), result);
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
