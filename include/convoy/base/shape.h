// Shapes, element types and overflow-checked sizes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace convoy {

/// Extents, outermost first. Images are channels-last: N,H,W,C or N,D,H,W,C.
using Shape = std::vector<int64_t>;

enum class DType { f32, i32, u8, u16, bf16, f16 };

/// The 16-bit floats of mixed precision.
constexpr bool is_half(DType type) {
  return type == DType::bf16 || type == DType::f16;
}

int64_t size_of(DType type);
const char* name_of(DType type);

/// These throw InputError when the result does not fit in 63 bits.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);
int64_t element_count(const Shape& shape);
int64_t byte_count(const Shape& shape, DType type);
int64_t round_up(int64_t value, int64_t multiple);

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

/// "28x28x1".
std::string format_shape(const Shape& shape);

/// The half-open interval [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool operator==(const Range&) const = default;
};

/// What lies in both; may be empty().
Range intersect(Range a, Range b);

/// The `index`th of `parts` contiguous runs that cover `whole` and differ in size by at most one.
Range share_of(Range whole, int64_t parts, int64_t index);

}  // namespace convoy
