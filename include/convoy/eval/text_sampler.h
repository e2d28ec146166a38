// Text from a language model's sample and prefill programs. One rank draws it alone.
#pragma once

#include <functional>
#include <span>

#include "convoy/exec/rank.h"

namespace convoy {

/// How a token follows from its scores. The three apply in this order, as in Hugging Face.
struct TokenChoice {
  double temperature = 1;  ///< 0 takes the likeliest token.
  int64_t top_k = 0;  ///< If above 0, only so many tokens remain, and any that tie with the last.
  double top_p = 1;   ///< Only the fewest likeliest tokens remain that have this probability.
};

/// `chance` is uniform in [0, 1). The remaining tokens share that range in the order of their
/// numbers. The scores must be finite.
int32_t choose_token(std::span<const float> scores, const TokenChoice& choice, double chance);

struct TextRequest {
  std::vector<int32_t> prompt;  ///< At least one token.
  int64_t count = 1;
  uint64_t seed = 0;
  TokenChoice choice;
  int64_t vocabulary = 0;           ///< Scores past these stand for no token.
  std::vector<int32_t> end_tokens;  ///< Drawing one of these ends the text.

  /// The most tokens that the model sees. Of a longer prompt it sees the end. Once the context is
  /// full, the model starts afresh from the last half of it.
  int64_t context = INT64_MAX;
  int64_t kept_tokens = 0;  ///< So many of the prompt's first tokens start every window.

  /// The most tokens that the model sees at once.
  int64_t cached_tokens() const;
  /// The most tokens that it reads in a row without giving scores.
  int64_t prefilled_tokens() const;
};

/// Learns of each token as it is drawn, with all the scores that it was drawn from.
using TokenUse = std::function<void(int32_t token, std::span<const float> scores)>;

/// The tokens that follow the prompt, with the end token if one was drawn. The graph comes from
/// build_text_sampler(), with the request's two sizes.
std::vector<int32_t> draw_text(const Rank& rank, const TextRequest& request, const TokenUse& use);

}  // namespace convoy
