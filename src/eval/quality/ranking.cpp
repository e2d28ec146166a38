#include "convoy/eval/quality/ranking.h"

#include <algorithm>
#include <cmath>

namespace convoy {

RankingScores score_ranking(std::span<Ranked> items) {
  if (std::ranges::any_of(items, [](const Ranked& item) { return std::isnan(item.score); })) {
    return {NAN, NAN};
  }
  std::sort(items.begin(), items.end(),
            [](const Ranked& a, const Ranked& b) { return a.score > b.score; });
  double positives = 0;
  double negatives = 0;
  double ordered_pairs = 0;
  double precisions = 0;
  for (size_t i = 0; i < items.size();) {
    double tied_positives = 0;
    double tied_negatives = 0;
    for (const double score = items[i].score; i < items.size() && items[i].score == score; ++i) {
      ++(items[i].is_positive ? tied_positives : tied_negatives);
    }
    ordered_pairs += tied_negatives * (positives + tied_positives / 2);
    positives += tied_positives;
    negatives += tied_negatives;
    precisions += tied_positives * positives / (positives + negatives);
  }
  if (positives == 0 || negatives == 0) return {NAN, NAN};
  return {ordered_pairs / (positives * negatives), precisions / positives};
}

}  // namespace convoy
