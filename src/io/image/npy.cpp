#include "convoy/io/image/npy.h"

#include <fmt/ranges.h>

#include "convoy/base/error_context.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/samples.h"
#include "convoy/base/units.h"
#include "convoy/io/image/codec.h"

namespace convoy {
namespace {

[[noreturn]] void refuse_npy_header() {
  throw InputError("its NumPy header is damaged");
}

/// What follows a key of the header, which is a Python dictionary.
std::string_view value_after(std::string_view header, std::string_view key) {
  const size_t found = header.find(fmt::format("'{}':", key));
  if (found == std::string::npos) refuse_npy_header();
  return trim(header.substr(found + key.size() + 3));
}

/// '<f4', '|u1'. A list of fields gets the kind 'V', and Python objects have 'O'.
ValueType type_in(std::string_view text) {
  if (text.size() < 4 || text[0] != '\'') return {.kind = 'V', .bytes = 0};
  return {.kind = text[2] == 'b' ? 'u' : text[2],
          .bytes = leading_integer(text.substr(3)),
          .is_big_endian = text[1] == '>'};
}

Shape shape_in(std::string_view text) {
  if (!text.starts_with('(') || !contains(text, ")")) refuse_npy_header();
  const std::string_view extents = text.substr(1, text.find(')') - 1);
  if (std::ranges::count(extents, ',') >= input_limit::npy_axes) {
    throw InputError("its shape is over the limit of {} axes", input_limit::npy_axes);
  }
  Shape shape;
  for (const std::string& part : split(extents, ',')) {
    const std::string_view number = trim(part);
    if (number.empty()) continue;
    // Python 2 ended long integers with an L.
    if (number.size() > 18 || number.find_first_not_of("0123456789L") != std::string::npos) {
      refuse_npy_header();
    }
    shape.push_back(leading_integer(number));
  }
  return shape;
}

std::string npy_layout(const Shape& shape) {
  std::string layout = evident_layout(shape);
  const bool has_large_axes = *std::min_element(shape.begin() + 1, shape.end()) > 4;
  if (layout.empty() && shape.size() == 4 && has_large_axes) return "ndhw";
  if (!layout.empty()) return layout;
  throw InputError(
      "the shape {} does not tell which axis holds the channels; give --layout, such as nhwc, nchw "
      "or ndhw",
      format_shape({shape.begin() + 1, shape.end()}));
}

}  // namespace

NpyHeader read_npy_header(Stream& stream) {
  const std::string magic = stream.read_exactly(8);
  if (!magic.starts_with("\x93NUMPY")) throw InputError("it is not a NumPy file");
  const ValueType length_type{.bytes = magic[6] == 1 ? 2 : 4};
  double length = 0;
  read_values(stream.read_exactly(length_type.bytes), length_type, {&length, 1});
  if (length > input_limit::npy_header_bytes) {
    throw InputError("its NumPy header is over the limit of {}",
                     format_bytes(input_limit::npy_header_bytes));
  }
  const std::string text = stream.read_exactly(static_cast<int64_t>(length));
  return {.shape = shape_in(value_after(text, "shape")),
          .type = type_in(value_after(text, "descr")),
          .is_fortran = value_after(text, "fortran_order").starts_with("True"),
          .bytes = 8 + length_type.bytes + std::ssize(text)};
}

AxisOrder npy_axes(const Shape& shape, const std::string& asked) {
  AxisOrder axes(shape, asked.empty() ? npy_layout(shape) : asked);
  if (axes.sample_axis() == 0) return axes;
  throw InputError("the samples must lie along the first axis; move it there with np.moveaxis");
}

Image decode_npy(std::string_view file, const DecodeOptions& /*options*/) {
  NpyHeader header = read_npy_header(*stream_of(file));
  header.type.check();
  if (header.shape.size() < 2 || header.shape.size() > 4) {
    throw InputError("its shape is {}, but an image or a volume has 2 to 4 axes",
                     format_shape(header.shape));
  }
  header.shape.insert(header.shape.begin(), 1);
  std::string layout = npy_layout(header.shape);
  if (header.is_fortran) {
    std::reverse(header.shape.begin() + 1, header.shape.end());
    std::reverse(layout.begin() + 1, layout.end());
  }
  return image_of_row(file.substr(header.bytes), header.type, {header.shape, layout});
}

std::string encode_npy_header(const ValueType& type, const Shape& shape) {
  using namespace std::string_literals;
  std::string header =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}", type.kind,
                  type.bytes, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // The signature, the version and the header's length take 10 bytes, and the values start at 128.
  ensure(header.size() <= 117, "a shape fits in a NumPy header");
  header.resize(117, ' ');
  return "\x93NUMPY\x01\x00\x76\x00"s + header + '\n';
}

std::string encode_npy(const Image& image) {
  const ImageFormat& format = image.format;
  std::string file =
      encode_npy_header({format.type == DType::f32 ? 'f' : 'u', size_of(format.type)},
                        format.channels == 1 ? format.extents() : format.shape());
  append(file, image.bytes);
  return file;
}

NpyImages::NpyImages(const Path& file, const std::string& layout)
    : header_(while_reading(file, [&] { return read_npy_header(*open_stream(file)); })),
      axes_(while_reading(file, [&] { return npy_axes(header_.shape, layout); })),
      file_(file) {
  while_reading(file, [&] {
    header_.type.check();
    if (is_features_or_signal(axes_.image_shape())) {
      throw InputError(
          "as {} it holds {}, but the model takes images or volumes, with an axis for the samples "
          "before theirs",
          layout, describe_samples(axes_.image_shape()));
    }
    if (header_.is_fortran)
      throw InputError("it is in Fortran's order; save np.ascontiguousarray() of it");
    const int64_t values = element_count(header_.shape);
    if (values == 0) throw InputError("it is empty");
    if (values > (file_.size() - header_.bytes) / header_.type.bytes)
      throw InputError("it is truncated");
    check_pixel_count(format_of_shape(axes_.image_shape(), DType::u8));
  });
}

Image NpyImages::read(int64_t row) const {
  const int64_t bytes = element_count(axes_.image_shape()) * header_.type.bytes;
  const int64_t start = header_.bytes + row * bytes;
  std::string stored(bytes, '\0');
  file_.read({start, start + bytes}, stored.data());
  return image_of_row(stored, header_.type, axes_);
}

}  // namespace convoy
