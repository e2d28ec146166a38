// With a = F' F, the product a b has the nonzero eigenvalues of the symmetric F b F'.
#include "symmetric.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace convoy {
namespace {

double dot_of(const Vector& a, const Vector& b) {
  return dot(a.data(), b.data(), std::ssize(a));
}

/// The rows of F, by Cholesky's method with the largest pivot first. It ends at the rank.
Matrix factor_of(Matrix a) {
  Matrix factor;
  double largest = 0;
  while (factor.size() < a.size()) {
    size_t pivot = 0;
    for (size_t i = 1; i < a.size(); ++i) pivot = a[i][i] > a[pivot][pivot] ? i : pivot;
    largest = std::max(largest, a[pivot][pivot]);
    if (a[pivot][pivot] <= 1e-13 * largest) break;
    Vector& row = factor.emplace_back(a[pivot]);
    const double root = std::sqrt(a[pivot][pivot]);
    for (double& value : row) value /= root;
    for (size_t i = 0; i < a.size(); ++i) {
      for (size_t j = 0; j < a.size(); ++j) a[i][j] -= row[i] * row[j];
    }
  }
  return factor;
}

struct Tridiagonal {
  Vector diagonal;
  Vector squares;  ///< Of the entries beside it: i couples i - 1 and i.

  /// By the signs of the pivots of this matrix less x.
  size_t eigenvalues_below(double x) const {
    size_t count = 0;
    double pivot = 1;
    for (size_t i = 0; i < diagonal.size(); ++i) {
      pivot = diagonal[i] - x - squares[i] / pivot;
      if (pivot == 0) pivot = -std::numeric_limits<double>::min();
      if (pivot < 0) ++count;
    }
    return count;
  }
};

/// Householder's reflections clear one row at a time, from the last.
Tridiagonal tridiagonal_of(Matrix m) {
  Tridiagonal result{Vector(m.size()), Vector(m.size())};
  for (int64_t n = std::ssize(m) - 1; n >= 0; --n) {
    Vector v(m[n].begin(), m[n].begin() + n);
    result.diagonal[n] = m[n][n];
    result.squares[n] = dot_of(v, v);
    if (n < 2 || result.squares[n] == 0) continue;
    v.back() += std::copysign(std::sqrt(result.squares[n]), v.back());
    const double scale = 2 / dot_of(v, v);
    Vector w(n);
    for (int64_t i = 0; i < n; ++i) w[i] = scale * dot_of(v, m[i]);
    const double along = scale * dot_of(v, w) / 2;
    for (int64_t i = 0; i < n; ++i) w[i] -= along * v[i];
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < n; ++j) m[i][j] -= v[i] * w[j] + w[i] * v[j];
    }
  }
  return result;
}

}  // namespace

double trace_of_root(Matrix a, const Matrix& b) {
  const Matrix factor = factor_of(std::move(a));
  Matrix inner(factor.size(), Vector(factor.size()));
  double trace = 0;
  for (size_t i = 0; i < factor.size(); ++i) {
    Vector image(b.size());
    for (size_t k = 0; k < b.size(); ++k) image[k] = dot_of(b[k], factor[i]);
    for (size_t j = 0; j <= i; ++j) inner[i][j] = inner[j][i] = dot_of(image, factor[j]);
    trace += std::abs(inner[i][i]);
  }

  // Bisection on each eigenvalue's root, which lies between 0 and the trace's.
  const Tridiagonal reduced = tridiagonal_of(std::move(inner));
  double sum = 0;
  for (size_t i = 0; i < factor.size(); ++i) {
    double low = 0;
    double high = 1.001 * std::sqrt(trace);
    for (int halvings = 0; halvings < 52; ++halvings) {
      const double middle = (low + high) / 2;
      (reduced.eigenvalues_below(middle * middle) > i ? high : low) = middle;
    }
    sum += low;
  }
  return sum;
}

}  // namespace convoy
