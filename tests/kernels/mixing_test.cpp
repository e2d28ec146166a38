#include "convoy/kernels/mixing.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/catch.h"

namespace kernels = convoy::kernels;

namespace {

constexpr uint32_t beta_draws = 20000;

std::vector<double> sorted_betas(float alpha) {
  std::vector<double> draws;
  for (uint32_t sample = 0; sample < beta_draws; ++sample) {
    const kernels::FourWords bits = kernels::RandomStream{1}.draw(0, sample, 0);
    draws.push_back(kernels::symmetric_beta(alpha, bits.word[0], bits.word[1]));
  }
  std::ranges::sort(draws);
  return draws;
}

/// The distribution function of Beta(alpha, alpha) up to x = 1/2. It integrates the density over
/// u = x^alpha, in which the density has no pole.
double beta_below(double alpha, double x) {
  constexpr int steps = 4000;
  const double step = std::pow(x, alpha) / steps;
  double sum = 0;
  for (int i = 0; i < steps; ++i)
    sum += std::pow(1 - std::pow((i + 0.5) * step, 1 / alpha), alpha - 1);
  return sum * step / alpha / std::beta(alpha, alpha);
}

}  // namespace

TEST_CASE("mixing factors have the Beta distribution") {
  for (const float alpha : {0.05F, 0.2F, 0.8F, 1.0F, 4.0F}) {
    const std::vector<double> draws = sorted_betas(alpha);
    const auto share_below = [&](double x) {
      return static_cast<double>(std::ranges::lower_bound(draws, x) - draws.begin()) / beta_draws;
    };
    for (const double x : {1e-4, 0.01, 0.1, 0.2, 0.3, 0.4, 0.5}) {
      INFO("alpha " << alpha << " at " << x);
      // This is the Kolmogorov-Smirnov bound at the 1% level.
      const double allowed = 1.63 / std::sqrt(beta_draws);
      CHECK(std::abs(share_below(x) - beta_below(alpha, x)) < allowed);
      CHECK(std::abs(1 - share_below(1 - x) - beta_below(alpha, x)) < allowed);
    }
  }
}

TEST_CASE("mixing factors stay within 0 and 1 at the extremes") {
  for (const float alpha : {1e-38F, 1e-3F, 1000.0F}) {
    for (const uint32_t radius : {0U, 1U << 8, 1U << 31, UINT32_MAX}) {
      for (const uint32_t angle : {0U, 1U << 30, 1U << 31, UINT32_MAX}) {
        const float factor = kernels::symmetric_beta(alpha, radius, angle);
        CHECK((factor >= 0 && factor <= 1));
      }
    }
  }
}

TEST_CASE("a missing target spreads only from a sample that has a share") {
  const std::vector<float> targets{NAN, 1, 2, 3, NAN, 5, NAN, 9};
  const std::vector<float> shares{0, 0.25F, 0.5F, 1, 1, 0.5F, 1, 1};
  std::vector<float> mixed(8);
  const kernels::MixSamples mix{
      {{1, 1, 1}, 1, nullptr}, 8, shares.data(), targets.data(), mixed.data()};
  for (int64_t sample = 0; sample < 8; ++sample) mix.run(mix.locate(sample), 0);
  std::ranges::replace_if(
      mixed, [](float value) { return std::isnan(value); }, -1);
  CHECK(mixed == std::vector<float>{9, -1, 1.5F, 3, -1, -1, -1, 9});
}
