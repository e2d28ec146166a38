// This is the only file that uses Eigen, which is slow to compile. It multiplies matrices only by
// vectors: Eigen cuts a product of two matrices into blocks by the processor's cache sizes, which
// would change the order of the sums from one machine to the next, and takes memory for the blocks.
#include "convoy/eval/quality/distances.h"

#include <algorithm>
#include <cmath>

#include <Eigen/Eigenvalues>
#include "convoy/base/shape.h"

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
  Eigen::VectorXd mean;
  Eigen::MatrixXd covariance;  ///< The unbiased estimate.
};

Gaussian gaussian_of(const FeatureSet& set) {
  const auto row = [&](int64_t i) {
    return Eigen::VectorXf::Map(set.row(i), set.width).cast<double>();
  };
  Gaussian fit{Eigen::VectorXd::Zero(set.width), Eigen::MatrixXd::Zero(set.width, set.width)};
  for (int64_t i = 0; i < set.rows; ++i) fit.mean += row(i);
  fit.mean /= static_cast<double>(set.rows);
  for (int64_t i = 0; i < set.rows; ++i) {
    const Eigen::VectorXd deviation = row(i) - fit.mean;
    for (int64_t j = 0; j < set.width; ++j)
      fit.covariance.col(j).tail(set.width - j) += deviation[j] * deviation.tail(set.width - j);
  }
  fit.covariance /= static_cast<double>(set.rows - 1);
  fit.covariance.triangularView<Eigen::StrictlyUpper>() = fit.covariance.transpose();
  return fit;
}

/// Replaces the positive semidefinite `a` by F, where a = F F' and F has as many columns as `a` has
/// rank. This is Cholesky's method with the largest pivot first; Eigen's own does not find the
/// rank.
void factorise(Eigen::MatrixXd& a) {
  Eigen::MatrixXd factor(a.rows(), a.cols());
  const double negligible = 1e-13 * a.diagonal().maxCoeff();
  Eigen::Index rank = 0;
  for (Eigen::Index pivot = 0; rank < a.cols() && a.diagonal().maxCoeff(&pivot) > negligible;
       ++rank) {
    factor.col(rank) = a.col(pivot) / std::sqrt(a(pivot, pivot));
    a.noalias() -= factor.col(rank) * factor.col(rank).transpose();
  }
  a = factor.leftCols(rank);
}

/// The trace of the square root of the product of two covariances, which may be singular. With
/// a = F F', that product has the nonzero eigenvalues of the symmetric F' b F. At most three
/// matrices exist at a time, as distances_bytes() promises.
double trace_of_root(Eigen::MatrixXd a, const Eigen::MatrixXd& b) {
  factorise(a);
  const Eigen::Index rank = a.cols();
  if (rank == 0) return 0;
  Eigen::MatrixXd inner(rank, rank);  // The solver reads only the lower triangle.
  for (Eigen::Index j = 0; j < rank; ++j) {
    inner.col(j).tail(rank - j).noalias() = a.rightCols(rank - j).transpose() * (b * a.col(j));
  }
  a.resize(0, 0);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(inner, Eigen::EigenvaluesOnly);
  return solver.info() == Eigen::Success ? solver.eigenvalues().cwiseMax(0).cwiseSqrt().sum() : NAN;
}

/// Four running sums let the compiler vectorise it without choosing an order of its own.
double dot(const float* a, const float* b, int64_t count) {
  double sums[4] = {};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    for (int k = 0; k < 4; ++k) sums[k] += static_cast<double>(a[i + k]) * b[i + k];
  }
  for (; i < count; ++i) sums[0] += static_cast<double>(a[i]) * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

double cubic_kernel(const float* a, const float* b, int64_t width) {
  const double base = dot(a, b, width) / static_cast<double>(width) + 1;
  return base * base * base;
}

/// The mean over all pairs of different rows.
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
  const double distance = (first.mean - second.mean).squaredNorm() + first.covariance.trace() +
                          second.covariance.trace();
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
