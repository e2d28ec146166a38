// The metrics of an evaluation that the host works out, from the eval program's outputs.
#pragma once

#include <cmath>
#include <memory>

#include "convoy/base/tree.h"
#include "convoy/exec/inference.h"

namespace convoy {

/// It leaves out the classes for which a metric is undefined.
class MeanOverClasses {
 public:
  void add(double value) {
    if (std::isnan(value)) return;
    sum_ += value;
    ++count_;
  }
  double mean() const { return sum_ / count_; }

 private:
  double sum_ = 0;
  double count_ = 0;
};

/// Adds a class's precision, recall and F1 to its `metrics`.
void describe_hits(double labels, double predictions, double hits, Tree& metrics);

/// Whether the eval program scores classes at each position. MaskScores is for those, and no
/// Scorer.
bool scores_masks(const Graph& graph);

class Scorer {
 public:
  virtual ~Scorer() = default;

  /// Takes in one sample: adds to `sums`, and fills `kept`.
  virtual void add(const InferenceSlot& slot, int64_t sample, std::span<double> sums,
                   std::span<float> kept) const = 0;

  /// Makes `sums` cover the samples of `more` as well.
  virtual void merge(std::span<const double> more, std::span<double> sums) const {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += more[i];
  }

  /// Gives a metric for each name, which is NaN where it is undefined. `kept` holds all the rows.
  virtual std::vector<double> finish(std::span<const double> /*sums*/,
                                     std::span<const float> /*kept*/, int64_t /*rows*/) const {
    return {};
  }

  /// Adds each class's own metrics to its table in `classes`.
  virtual void describe_classes(std::span<const double> /*sums*/, std::span<const float> /*kept*/,
                                int64_t /*rows*/, std::vector<Tree>& /*classes*/) const {}

  /// Adds a regression's parts to Evaluator::details(). `target_names` may be empty.
  virtual void describe_values(std::span<const double> /*sums*/, std::span<const float> /*kept*/,
                               int64_t /*rows*/, const std::vector<std::string>& /*target_names*/,
                               Tree& /*details*/) const {}

  std::vector<std::string> names;
  int64_t sum_count = 0;
  int64_t kept_per_row = 0;
  // The memory and the work that scoring takes beside the sums and the kept rows.
  int64_t scratch_bytes = 0;
  int64_t scratch_bytes_per_row = 0;
  double flops_per_row = 0;
};

using Scorers = std::vector<std::unique_ptr<Scorer>>;

/// Returns the scorers of classes, and then those that the two functions below add.
Scorers scorers_of(const Graph& graph);
void add_picture_scorers(const Graph& graph, Scorers& scorers);
void add_target_scorer(const Graph& graph, Scorers& scorers);

/// How often each class was taken for each other. Counts are exact in any order, so unlike a
/// Scorer's sums, one matrix serves all of a rank's slots.
class Confusion {
 public:
  /// It stays empty where the graph has no single labels, or too many classes to show.
  explicit Confusion(const Graph& graph);

  static int64_t host_bytes(const Graph& graph);

  void clear();
  void add(const InferenceSlot& slot, int64_t sample);
  void add(int64_t label, int64_t predicted, int64_t count);
  /// All ranks call this together. The first then has everyone's counts.
  void collect(Communicator& ranks);

  /// A list for each true class; null if it is empty.
  Tree rows() const;

 private:
  int64_t classes_;
  std::vector<int64_t> counts_;  // [true, predicted]
};

}  // namespace convoy
