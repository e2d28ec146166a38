// The metrics of an evaluation that the host works out, from the eval program's outputs.
#pragma once

#include <memory>

#include "convoy/base/tree.h"
#include "convoy/exec/inference.h"

namespace convoy {

class Scorer {
 public:
  virtual ~Scorer() = default;

  /// Takes in one sample: adds to `sums`, and fills `kept`.
  virtual void add(const InferenceSlot& slot, int64_t sample, std::span<double> sums,
                   std::span<float> kept) const = 0;

  /// Gives a metric for each name, which is NaN where it is undefined. `kept` holds all the rows.
  virtual std::vector<double> finish(std::span<const double> /*sums*/,
                                     std::span<const float> /*kept*/, int64_t /*rows*/) const {
    return {};
  }

  /// Adds each class's own metrics to its table in `classes`.
  virtual void describe_classes(std::span<const double> /*sums*/, std::span<const float> /*kept*/,
                                int64_t /*rows*/, std::vector<Tree>& /*classes*/) const {}

  std::vector<std::string> names;
  int64_t sum_count = 0;
  int64_t kept_per_row = 0;
  // The memory and the work that scoring takes beside the sums and the kept rows.
  int64_t scratch_bytes = 0;
  int64_t scratch_bytes_per_row = 0;
  double flops_per_row = 0;
};

using Scorers = std::vector<std::unique_ptr<Scorer>>;

/// Returns the scorers of classes, and then those that add_picture_scorers() adds.
Scorers scorers_of(const Graph& graph);
void add_picture_scorers(const Graph& graph, Scorers& scorers);

}  // namespace convoy
