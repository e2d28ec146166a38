// What the host makes of the outputs of a graph's inference programs.
#pragma once

#include <cstdint>
#include <string>

namespace convoy {

/// A sum over samples, which is shown divided by the sum that `per` names. The metric "samples" is
/// shown as it is, and any other metric that serves as a divisor is not shown.
struct Metric {
  std::string name;
  std::string per;  ///< If this is empty, the divisor is the number of rows.
};

/// The names of the outputs that the host knows. It scores `scores` against `truth`, `picture`
/// against `reference`, `values` against `targets`, and generated against real features, wherever
/// a program has both.
namespace output {
constexpr const char* scores = "scores";    ///< Logits[..., class].
constexpr const char* truth = "truth";      ///< The labels, or in a multi-label task the targets.
constexpr const char* picture = "picture";  ///< With 0 for black and 1 for white.
constexpr const char* reference = "reference";
constexpr const char* values = "values";    ///< Predictions[..., target], in their own units.
constexpr const char* targets = "targets";  ///< The same shape. NaN stands for a missing value.
constexpr const char* prediction = "prediction";  ///< A predictor's answer for each sample.
constexpr const char* real_features = "real features";
constexpr const char* generated_features = "generated features";
}  // namespace output

struct Scoring {
  int64_t top_k = 0;        ///< Top-k accuracy is reported, unless this is 0.
  bool ranking = false;     ///< Whether all scores are kept, for AUROC and average precision.
  bool perplexity = false;  ///< Whether the loss's exponential is reported.
  double white = 0;         ///< The stored value of white; 0 where pixels have no fixed range.
  int64_t conditions = 0;   ///< The number of classes that a generator can be asked for.
  std::string features;     ///< The classifier behind the features, by path and hash.
};

}  // namespace convoy
