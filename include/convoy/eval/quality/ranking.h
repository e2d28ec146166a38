// How well scores rank positives above negatives.
#pragma once

#include <span>

namespace convoy {

struct Ranked {
  double score;
  bool is_positive;
};

struct RankingScores {
  double auroc;              ///< Ties count half. NaN without both kinds.
  double average_precision;  ///< Not interpolated, and ties share a threshold. Likewise NaN.
};

/// Sorts `items`. A score that is NaN makes both results NaN.
RankingScores score_ranking(std::span<Ranked> items);

}  // namespace convoy
