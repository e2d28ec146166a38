// Starting values. Each follows from its key and its place alone.
#include <algorithm>

#include "convoy/kernels/noise.h"
#include "convoy/model/builder.h"

namespace convoy {
namespace {

using FourFloats = float __attribute__((vector_size(4 * sizeof(float))));

constexpr size_t normals_per_block = 256;
using NormalBlock = std::array<float, normals_per_block>;

/// The numbers that kernels::Noise gives from the element `first` on. The draws come first,
/// so that the slow functions then work on whole vectors.
NormalBlock normals_at(kernels::RandomStream random, size_t first) {
  constexpr size_t pairs = normals_per_block / 2;
  std::array<float, pairs> radii{};
  std::array<float, pairs> angles{};
  for (size_t pair = 0; pair < pairs; pair += 2) {
    const kernels::FourWords bits = random.draw(0, 0, first / 4 + pair / 2);
    for (size_t k = 0; k < 2; ++k) {
      radii[pair + k] = kernels::unit_interval(bits.word[2 * k]);
      angles[pair + k] = kernels::unit_interval(bits.word[2 * k + 1]);
    }
  }
  NormalBlock normals{};
  for (size_t pair = 0; pair < pairs; pair += 4) {
    const auto [sine, cosine] = kernels::box_muller(kernels::load<FourFloats>(&radii[pair]),
                                                    kernels::load<FourFloats>(&angles[pair]));
    for (size_t k = 0; k < 4; ++k) {
      normals[2 * (pair + k)] = cosine[k];
      normals[2 * (pair + k) + 1] = sine[k];
    }
  }
  return normals;
}

}  // namespace

Initialiser uniform(float bound, uint64_t key) {
  return [bound, random = kernels::RandomStream{key}](std::span<float> values) {
    kernels::FourWords bits{};
    for (size_t i = 0; i < values.size(); ++i) {
      if (i % 4 == 0) bits = random.draw(0, 0, i / 4);
      values[i] = (2 * kernels::unit_interval(bits.word[i % 4]) - 1) * bound;
    }
  };
}

Initialiser normal(uint64_t key, float deviation) {
  return [deviation, random = kernels::RandomStream{key}](std::span<float> values) {
    for (size_t first = 0; first < values.size(); first += normals_per_block) {
      const NormalBlock normals = normals_at(random, first);
      const size_t count = std::min(normals_per_block, values.size() - first);
      for (size_t i = 0; i < count; ++i) values[first + i] = normals[i] * deviation;
    }
  };
}

Initialiser constant(float value) {
  return [value](std::span<float> values) { std::ranges::fill(values, value); };
}

}  // namespace convoy
