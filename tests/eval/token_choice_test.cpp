// Temperature, top-k and top-p, against their definitions by a full sort.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "convoy/eval/text_sampler.h"
#include "support/catch.h"

namespace convoy {
namespace {

std::vector<double> defined_chances(const std::vector<float>& scores, const TokenChoice& choice) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t token) { return scores[token]; });
  const int64_t kept = std::min(choice.top_k > 0 ? choice.top_k : INT64_MAX, std::ssize(scores));
  std::vector<double> chances(scores.size());
  const auto normalise = [&] {
    const double total = std::accumulate(chances.begin(), chances.end(), 0.0);
    for (double& chance : chances) chance /= total;
  };
  for (const size_t token : order) {
    if (scores[token] < scores[order[kept - 1]]) break;
    chances[token] = std::exp(scores[token] / choice.temperature);
  }
  normalise();
  double likelier = 0;
  for (const size_t token : order) {
    const double own = chances[token];
    if (token != order[0] && likelier >= choice.top_p) chances[token] = 0;
    likelier += own;
  }
  normalise();
  return chances;
}

}  // namespace

TEST_CASE("each token gets the share of the draws that top-k and top-p define") {
  const TokenChoice choice{GENERATE(0.7, 3.0), GENERATE(0, 1, 7, 500),
                           GENERATE(0.0, 0.3, 0.9, 1.0)};
  CAPTURE(choice.temperature, choice.top_k, choice.top_p);
  std::mt19937 random(1);
  std::vector<float> scores(97);
  for (float& score : scores) score = static_cast<float>(random() % 40) / 8;  // Many tie.
  const std::vector<double> chances = defined_chances(scores, choice);
  double start = 0;
  for (int32_t token = 0; token < std::ssize(scores); ++token) {
    if (chances[token] == 0) continue;
    CHECK(choose_token(scores, choice, start + 1e-9) == token);
    start += chances[token];
    CHECK(choose_token(scores, choice, start - 1e-9) == token);
  }
}

TEST_CASE("a temperature of 0 takes the first of the likeliest tokens") {
  CHECK(choose_token(std::vector<float>{1, 3, 2, 3}, {.temperature = 0}, 0.9) == 1);
}

}  // namespace convoy
