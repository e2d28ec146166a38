// What the host makes of the outputs of a graph's inference programs.
#pragma once

#include <cstdint>
#include <string>

namespace convoy {

/// A sum over samples, which is shown divided by another. The one named "samples" is shown as it
/// is, and any other divisor is not shown.
struct Metric {
  std::string name;
  std::string per;  ///< Empty: the number of rows.
};

/// The outputs that the host knows. Each of the pairs is scored if a program has it.
namespace output {
constexpr const char* scores = "scores";    ///< Logits[..., class].
constexpr const char* truth = "truth";      ///< Their labels, or for multi-label their targets.
constexpr const char* picture = "picture";  ///< With 0 for black and 1 for white.
constexpr const char* reference = "reference";
constexpr const char* prediction = "prediction";  ///< A predictor's answer for each sample.
constexpr const char* real_features = "real features";
constexpr const char* generated_features = "generated features";
}  // namespace output

struct Scoring {
  int64_t top_k = 0;        ///< 0: none.
  bool ranking = false;     ///< AUROC and average precision, for which all scores are kept.
  bool perplexity = false;  ///< Of the loss.
  double white = 0;         ///< The stored value of white; 0 where pixels have no fixed range.
  int64_t conditions = 0;   ///< The classes that a generator can be asked for.
  std::string features;     ///< The classifier behind the features, by path and hash.
};

}  // namespace convoy
