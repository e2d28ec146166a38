// Choosing a token by its scores. Both cuts take linear time, since a vocabulary is too large to
// sort for each token.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "convoy/eval/text_sampler.h"

namespace convoy {
namespace {

float least_of_top_k(std::span<const float> scores, int64_t top_k) {
  if (top_k == 0 || top_k >= std::ssize(scores)) return -INFINITY;
  std::vector<float> ranked(scores.begin(), scores.end());
  std::ranges::nth_element(ranked, ranked.begin() + top_k - 1, std::greater());
  return ranked[top_k - 1];
}

/// Zeroes the weight of each token whose likelier ones already have the share `top_p`.
void keep_top_p(std::vector<double>& weights, double top_p) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  // Tokens below this cannot add up to the share that is cut off, so they need no ranking.
  const double negligible = (1 - top_p) * total / static_cast<double>(weights.size() + 1);
  std::vector<int32_t> tokens;
  for (int32_t token = 0; token < std::ssize(weights); ++token) {
    if (weights[token] >= negligible) tokens.push_back(token);
  }
  const auto is_likelier = [&](int32_t a, int32_t b) {
    return weights[a] != weights[b] ? weights[a] > weights[b] : a < b;
  };
  const auto add_weight = [&](double sum, int32_t token) { return sum + weights[token]; };
  // The last token to remain lies in [first, end), and those before `first` weigh `before`.
  auto first = tokens.begin();
  double before = 0;
  for (auto end = tokens.end(); end - first > 1;) {
    const auto middle = first + (end - first) / 2;
    std::nth_element(first, middle, end, is_likelier);
    const double before_middle = std::accumulate(first, middle, before, add_weight);
    if (before_middle >= top_p * total) {
      end = middle;
    } else {
      first = middle;
      before = before_middle;
    }
  }
  for (int32_t token = 0; token < std::ssize(weights); ++token) {
    if (is_likelier(*first, token)) weights[token] = 0;
  }
}

}  // namespace

int32_t choose_token(std::span<const float> scores, const TokenChoice& choice, double chance) {
  const auto best = std::ranges::max_element(scores);
  if (choice.temperature == 0) return static_cast<int32_t>(best - scores.begin());
  const float least = least_of_top_k(scores, choice.top_k);
  std::vector<double> weights(scores.size());
  std::ranges::transform(scores, weights.begin(), [&](float score) {
    return score < least ? 0 : std::exp((score - *best) / choice.temperature);
  });
  if (choice.top_p < 1) keep_top_p(weights, choice.top_p);
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  const auto chosen = std::upper_bound(weights.begin(), weights.end() - 1, chance * weights.back());
  return static_cast<int32_t>(chosen - weights.begin());
}

}  // namespace convoy
