#include "convoy/eval/quality/distances.h"

#include <cmath>
#include <vector>

#include "support/catch.h"

namespace convoy {
namespace {

struct Points {
  int64_t width;
  std::vector<float> values;

  FeatureSet set() const { return {values.data(), std::ssize(values) / width, width, width}; }
};

/// Two points on each axis, at plus and minus its `reach`. For n axes their covariance is diagonal,
/// with 2 reach^2 / (2 n - 1) on each.
Points star(const std::vector<float>& reach) {
  const int64_t n = std::ssize(reach);
  Points points{n, std::vector<float>(2 * n * n)};
  for (int64_t axis = 0; axis < n; ++axis) {
    points.values[2 * axis * n + axis] = reach[axis];
    points.values[(2 * axis + 1) * n + axis] = -reach[axis];
  }
  return points;
}

/// Mirrors the points in the plane whose normal is all ones. That keeps all distances, and fills
/// the covariance. It is exact for small whole numbers and a width that is a power of two.
Points mirrored(Points points) {
  for (auto row = points.values.begin(); row != points.values.end(); row += points.width) {
    float sum = 0;
    for (int64_t i = 0; i < points.width; ++i) sum += row[i];
    for (int64_t i = 0; i < points.width; ++i) row[i] -= 2 * sum / static_cast<float>(points.width);
  }
  return points;
}

TEST_CASE("covariances with the same axes differ by their deviations along each") {
  const int64_t width = GENERATE(1, 4, 64);
  const int64_t flat_axes = GENERATE_COPY(0, width / 2);
  std::vector<float> first(width);
  std::vector<float> second(width);
  double expected = 0;
  for (int64_t i = 0; i < width; ++i) {
    first[i] = i < flat_axes ? 0 : static_cast<float>(1 + i % 7);
    second[i] = static_cast<float>(3 + i % 5);
    expected += 2 * std::pow(first[i] - second[i], 2) / static_cast<double>(2 * width - 1);
  }
  const Points a = mirrored(star(first));
  Points b = mirrored(star(second));
  for (float& value : b.values) value += 0.5F;
  expected += 0.25 * static_cast<double>(width);
  CHECK(frechet_distance(a.set(), b.set()) == Approx(expected).epsilon(1e-10));
  // In this order the root is taken of eigenvalues that are 0 but for rounding.
  CHECK(frechet_distance(b.set(), a.set()) == Approx(expected).epsilon(1e-6));
  CHECK(frechet_distance(a.set(), a.set()) == Approx(0).margin(1e-10));
}

TEST_CASE("covariances with different axes follow the closed form for two dimensions") {
  // The covariances are A = [2 0; 0 8] / 3 and B = [10 2; 2 2] / 3. For a 2x2 matrix M,
  // trace(sqrt(M)) = sqrt(trace(M) + 2 sqrt(det(M))).
  const Points a = star({1, 2});
  const Points b{2, {2, 0, -2, 0, 1, 1, -1, -1}};
  const double trace_of_root = std::sqrt(36 + 2 * std::sqrt(16.0 * 16)) / 3;
  CHECK(frechet_distance(a.set(), b.set()) == Approx(22.0 / 3 - 2 * trace_of_root).epsilon(1e-12));
}

TEST_CASE("a set without spread is as far from another as that one's spread") {
  const Points same{2, {0, 0, 0, 0}};
  CHECK(frechet_distance(same.set(), star({1, 2}).set()) == Approx(10.0 / 3));
}

TEST_CASE("the kernel distance is the unbiased estimate for a cubic kernel") {
  // With k(x, y) = (x y + 1)^3: k(0, 1) + k(1, 2) - 2 (1 + 1 + 8 + 27) / 4.
  CHECK(kernel_distance(Points{1, {0, 1}}.set(), Points{1, {1, 2}}.set()) == 9.5);
}

TEST_CASE("a single row, or a value that is not finite, has no distance") {
  const Points good = star({1});
  for (const Points& bad : {Points{1, {1}}, Points{1, {1, INFINITY}}}) {
    CHECK(std::isnan(frechet_distance(good.set(), bad.set())));
    CHECK(std::isnan(kernel_distance(bad.set(), good.set())));
  }
}

}  // namespace
}  // namespace convoy
