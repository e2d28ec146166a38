// The linear algebra of covariance matrices.
#pragma once

#include <cstdint>
#include <vector>

namespace convoy {

using Vector = std::vector<double>;
/// By rows.
using Matrix = std::vector<Vector>;

/// Four running sums, so that it is vectorised without the compiler choosing an order.
template <class T>
double dot(const T* a, const T* b, int64_t count) {
  double sums[4] = {};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    for (int k = 0; k < 4; ++k) sums[k] += static_cast<double>(a[i + k]) * b[i + k];
  }
  for (; i < count; ++i) sums[0] += static_cast<double>(a[i]) * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// The trace of the square root of a b. Both are symmetric and positive semidefinite, of any rank.
double trace_of_root(Matrix a, const Matrix& b);

}  // namespace convoy
