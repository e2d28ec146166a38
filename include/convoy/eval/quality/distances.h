// Distances between two sets of feature vectors. docs/job-reference.md has the definitions.
#pragma once

#include <cstdint>

namespace convoy {

/// The note that goes with these distances wherever they are reported.
constexpr const char* distances_caveat = "not comparable with Inception FID or KID";

/// A view of `rows` vectors of `width` features each.
struct FeatureSet {
  const float* first;
  int64_t rows;
  int64_t width;
  int64_t stride;  ///< The number of floats from one row to the next.

  const float* row(int64_t i) const { return first + i * stride; }
};

/// Both are NaN unless each set has two rows, and all values are finite.
double frechet_distance(const FeatureSet& a, const FeatureSet& b);
double kernel_distance(const FeatureSet& a, const FeatureSet& b);

/// The memory that the two distances take beside the sets, and their work for each row.
int64_t distances_bytes(int64_t width);
double distances_flops_per_row(int64_t width);

}  // namespace convoy
