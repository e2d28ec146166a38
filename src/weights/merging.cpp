// Reading weights with LoRA's adapters merged into their matrices.
#include <algorithm>
#include <array>

#include "convoy/graph/adapters.h"
#include "convoy/weights/weight_file.h"

namespace convoy {
namespace {

/// w[row, column] += scale * the sum over r of b[row, r] * a[r, column]. The sums for a block of
/// columns stay in registers, so `w` is passed over only once.
void add_low_rank(std::span<float> w, std::span<const float> b, std::span<const float> a,
                  size_t rank, float scale) {
  constexpr size_t block = 32;
  const size_t columns = a.size() / rank;
  const size_t padded = round_up(static_cast<int64_t>(columns), block);
  std::vector<float> blocks(padded * rank);  // [block's number, r, column in the block]
  for (size_t r = 0; r < rank; ++r) {
    for (size_t c = 0; c < columns; ++c) {
      blocks[(c / block * rank + r) * block + c % block] = a[r * columns + c];
    }
  }
  for (size_t row = 0; row < b.size() / rank; ++row) {
    for (size_t first = 0; first < columns; first += block) {
      std::array<float, block> sums{};
      for (size_t r = 0; r < rank; ++r) {
        const float factor = b[row * rank + r];
        const float* from = &blocks[first * rank + r * block];
#pragma GCC unroll 32
        for (size_t c = 0; c < block; ++c) sums[c] += factor * from[c];
      }
      float* to = &w[row * columns + first];
      for (size_t c = 0; c < std::min(block, columns - first); ++c) to[c] += scale * sums[c];
    }
  }
}

}  // namespace

void WeightFile::check_adapters() const {
  const auto shape_of = [&](const std::string& name) {
    return shapes().contains(name) ? shapes().at(name) : Shape();
  };
  for (const auto& [linear, scale] : lora_scales_) {
    const Shape a = shape_of(linear + lora_a_suffix);
    const Shape w = shape_of(linear + ".weight");
    if (a.size() == 2 && w.size() == 2 && a[0] > 0 && a[1] == w[1] &&
        shape_of(linear + lora_b_suffix) == Shape{w[0], a[0]}) {
      continue;
    }
    throw InputError(
        "{}: the adapters of '{}' are missing or do not fit its weight; export the run again",
        path_, linear);
  }
}

std::map<std::string, Shape> WeightFile::merged_shapes() const {
  std::map<std::string, Shape> merged = shapes();
  for (const auto& [linear, scale] : lora_scales_) {
    merged.erase(linear + lora_a_suffix);
    merged.erase(linear + lora_b_suffix);
  }
  return merged;
}

void WeightFile::read_merged(const std::string& name, std::span<float> values) const {
  read(name, values);
  const std::string linear = name.substr(0, name.rfind('.'));
  if (!name.ends_with(".weight") || !lora_scales_.contains(linear)) return;
  const Shape& a_shape = shapes().at(linear + lora_a_suffix);
  std::vector<float> a(element_count(a_shape));
  std::vector<float> b(element_count(shapes().at(linear + lora_b_suffix)));
  read(linear + lora_a_suffix, a);
  read(linear + lora_b_suffix, b);
  add_low_rank(values, b, a, a_shape[0], lora_scales_.at(linear));
}

}  // namespace convoy
