#include "convoy/io/image/values.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "convoy/io/unaligned.h"

namespace convoy {
namespace {

/// IEEE 754's binary16.
struct Half {
  uint16_t bits;

  explicit operator double() const {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const double size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                        : exponent == 0 ? std::ldexp(fraction, -24)
                                        : std::ldexp(1024 + fraction, exponent - 25);
    return bits >> 15 != 0 ? -size : size;
  }
};

template <class Value>
void read_as(std::string_view stored, bool is_big_endian, std::span<double> values) {
  std::array<char, sizeof(Value)> bytes{};
  for (size_t i = 0; i < values.size(); ++i) {
    std::memcpy(bytes.data(), &stored[i * bytes.size()], bytes.size());
    if (is_big_endian) std::ranges::reverse(bytes);
    values[i] = static_cast<double>(std::bit_cast<Value>(bytes));
  }
}

using ValueReader = void (*)(std::string_view, bool, std::span<double>);

ValueReader reader_for(const ValueType& type) {
  using BySize = std::array<ValueReader, 4>;
  constexpr BySize naturals{read_as<uint8_t>, read_as<uint16_t>, read_as<uint32_t>,
                            read_as<uint64_t>};
  constexpr BySize integers{read_as<int8_t>, read_as<int16_t>, read_as<int32_t>, read_as<int64_t>};
  constexpr BySize reals{nullptr, read_as<Half>, read_as<float>, read_as<double>};
  const auto bytes = static_cast<uint64_t>(type.bytes);
  if (!std::has_single_bit(bytes) || bytes > 8) return nullptr;
  const int size = std::countr_zero(bytes);
  if (type.kind == 'u') return naturals[size];
  return type.kind == 'i' ? integers[size] : type.kind == 'f' ? reals[size] : nullptr;
}

Image narrowed_if_possible(Image image) {
  ImageFormat format = image.format;
  format.type = DType::u8;
  Image narrow(format);
  narrow.is_measurement = true;
  for (size_t i = 0; i < narrow.bytes.size(); ++i) {
    const float value = image.value(static_cast<int64_t>(i));
    if (value < 0 || value > 255) return image;
    narrow.bytes[i] = static_cast<uint8_t>(value);
  }
  return narrow;
}

}  // namespace

bool ValueType::is_number() const {
  return reader_for(*this) != nullptr;
}

void ValueType::check() const {
  if (is_number()) return;
  if (kind == 'O')
    throw InputError("it holds pickled Python objects; save an array of numbers or of str");
  throw InputError("its values are of the type {}{}, but integers or floats are needed", kind,
                   bytes);
}

void read_values(std::string_view stored, const ValueType& type, std::span<double> values) {
  type.check();
  if (std::ssize(stored) / type.bytes < std::ssize(values)) throw InputError("it is truncated");
  reader_for(type)(stored, type.is_big_endian, values);
}

DType pixel_type_for(const ValueType& type) {
  if (type.kind != 'u' || type.bytes > 2) return DType::f32;
  return type.bytes == 1 ? DType::u8 : DType::u16;
}

Image image_of_values(std::string_view stored, const ValueType& type, ImageFormat format) {
  format.type = pixel_type_for(type);
  check_pixel_count(format);
  const int64_t count = format.values();
  const int64_t missing_bytes = count * type.bytes - std::ssize(stored);
  if (missing_bytes > 0) throw TruncatedImage(missing_bytes);
  Image image(format);
  image.is_measurement = true;
  const bool has_that_type = format.type != DType::f32 || (type.kind == 'f' && type.bytes == 4);
  if (has_that_type && (type.bytes == 1 || !type.is_big_endian)) {
    std::memcpy(image.bytes.data(), stored.data(), image.bytes.size());
    return image;
  }
  std::array<double, 1024> values;
  for (int64_t first = 0; first < count; first += std::ssize(values)) {
    const int64_t part = std::min(std::ssize(values), count - first);
    read_values(stored.substr(first * type.bytes), type, std::span(values).first(part));
    with_pixel_type(format.type, [&, to = image.bytes.data()]<class Value>(Value) {
      for (int64_t i = 0; i < part; ++i)
        store_unaligned(to, first + i, static_cast<Value>(values[i]));
    });
  }
  return image;
}

Image image_of_row(std::string_view stored, const ValueType& type, const AxisOrder& axes) {
  Image image = image_of_values(stored, type, format_of_shape(axes.image_shape(), DType::u8));
  if (type.kind != 'f' && type.bytes >= 4) image = narrowed_if_possible(std::move(image));
  require_finite(image);
  if (axes.is_plain()) return image;
  const std::vector<uint8_t> unordered = image.bytes;
  axes.reorder(reinterpret_cast<const std::byte*>(unordered.data()), 1, size_of(image.format.type),
               reinterpret_cast<std::byte*>(image.bytes.data()));
  return image;
}

void require_finite(const Image& image) {
  const int64_t count = image.format.type == DType::f32 ? image.format.values() : 0;
  for (int64_t i = 0; i < count; ++i) {
    if (!std::isfinite(load_unaligned<float>(image.bytes.data(), i)))
      throw InputError("it has a value that is NaN or infinite");
  }
}

}  // namespace convoy
