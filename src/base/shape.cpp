#include "convoy/base/shape.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <array>

#include "convoy/base/error.h"

namespace convoy {

int64_t size_of(DType type) {
  if (type == DType::u8) return 1;
  return type == DType::u16 || is_half(type) ? 2 : 4;
}

const char* name_of(DType type) {
  constexpr std::array names{"float32", "int32", "uint8", "uint16", "bfloat16", "float16"};
  return names.at(static_cast<size_t>(type));
}

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  throw InputError("the size {} + {} overflows 64 bits; use smaller sizes", a, b);
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return product;
  throw InputError("the size {} x {} overflows 64 bits; use smaller sizes", a, b);
}

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count = checked_mul(count, extent);
  return count;
}

int64_t byte_count(const Shape& shape, DType type) {
  return checked_mul(element_count(shape), size_of(type));
}

int64_t round_up(int64_t value, int64_t multiple) {
  return checked_add(value, multiple - 1) / multiple * multiple;
}

std::string format_shape(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::to_string(fmt::join(shape, "x"));
}

Range intersect(Range a, Range b) {
  const int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

Range share_of(Range whole, int64_t parts, int64_t index) {
  const auto boundary = [&](int64_t i) {
    return whole.begin + ceil_div(checked_mul(whole.size(), i), parts);
  };
  return {boundary(index), boundary(index + 1)};
}

}  // namespace convoy
