#include "convoy/eval/quality/distances.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/shape.h"
#include "symmetric.h"

namespace convoy {
namespace {

/// The kernel distance compares rows only within blocks of this many, which keeps its cost linear.
constexpr int64_t most_block_rows = 1000;

bool is_usable(const FeatureSet& set) {
  const auto is_finite = [](float value) { return std::isfinite(value); };
  for (int64_t i = 0; i < set.rows; ++i) {
    if (!std::all_of(set.row(i), set.row(i) + set.width, is_finite)) return false;
  }
  return set.rows >= 2;
}

struct Gaussian {
  Vector mean;
  Matrix covariance;  ///< Unbiased.
};

Gaussian gaussian_of(const FeatureSet& set) {
  const auto rows = static_cast<double>(set.rows);
  Gaussian fit{Vector(set.width), Matrix(set.width, Vector(set.width))};
  for (int64_t row = 0; row < set.rows; ++row) {
    for (int64_t i = 0; i < set.width; ++i) fit.mean[i] += set.row(row)[i];
  }
  for (double& mean : fit.mean) mean /= rows;

  Vector deviation(set.width);
  for (int64_t row = 0; row < set.rows; ++row) {
    for (int64_t i = 0; i < set.width; ++i) deviation[i] = set.row(row)[i] - fit.mean[i];
    for (int64_t i = 0; i < set.width; ++i) {
      double* sums = fit.covariance[i].data();
      for (int64_t j = 0; j <= i; ++j) sums[j] += deviation[i] * deviation[j];
    }
  }
  for (int64_t i = 0; i < set.width; ++i) {
    for (int64_t j = 0; j <= i; ++j) fit.covariance[j][i] = fit.covariance[i][j] /= rows - 1;
  }
  return fit;
}

double cubic_kernel(const float* a, const float* b, int64_t width) {
  const double base = dot(a, b, width) / static_cast<double>(width) + 1;
  return base * base * base;
}

/// Over pairs of different rows.
double mean_kernel_within(const FeatureSet& set) {
  double sum = 0;
  for (int64_t i = 0; i < set.rows; ++i) {
    for (int64_t j = 0; j < i; ++j) sum += cubic_kernel(set.row(i), set.row(j), set.width);
  }
  return 2 * sum / static_cast<double>(set.rows * (set.rows - 1));
}

double mean_kernel_between(const FeatureSet& a, const FeatureSet& b) {
  double sum = 0;
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < b.rows; ++j) sum += cubic_kernel(a.row(i), b.row(j), a.width);
  }
  return sum / static_cast<double>(a.rows * b.rows);
}

/// Every `blocks`th row, so that a set which is sorted by class gives mixed blocks.
FeatureSet block_of(const FeatureSet& set, int64_t blocks, int64_t index) {
  return {set.row(index), ceil_div(set.rows - index, blocks), set.width, set.stride * blocks};
}

}  // namespace

double frechet_distance(const FeatureSet& a, const FeatureSet& b) {
  if (!is_usable(a) || !is_usable(b)) return NAN;
  Gaussian first = gaussian_of(a);
  const Gaussian second = gaussian_of(b);
  double distance = 0;
  for (int64_t i = 0; i < a.width; ++i) {
    const double shift = first.mean[i] - second.mean[i];
    distance += shift * shift + first.covariance[i][i] + second.covariance[i][i];
  }
  return std::max(distance - 2 * trace_of_root(std::move(first.covariance), second.covariance),
                  0.0);
}

double kernel_distance(const FeatureSet& a, const FeatureSet& b) {
  if (!is_usable(a) || !is_usable(b)) return NAN;
  const int64_t blocks =
      std::min(ceil_div(std::max(a.rows, b.rows), most_block_rows), std::min(a.rows, b.rows) / 2);
  double sum = 0;
  for (int64_t index = 0; index < blocks; ++index) {
    const FeatureSet first = block_of(a, blocks, index);
    const FeatureSet second = block_of(b, blocks, index);
    sum += mean_kernel_within(first) + mean_kernel_within(second) -
           2 * mean_kernel_between(first, second);
  }
  return sum / static_cast<double>(blocks);
}

int64_t distances_bytes(int64_t width) {
  return checked_mul(3 * sizeof(double), checked_mul(width + 8, width + 8));
}

double distances_flops_per_row(int64_t width) {
  return static_cast<double>(width) * static_cast<double>(2 * width + 4 * most_block_rows);
}

}  // namespace convoy
