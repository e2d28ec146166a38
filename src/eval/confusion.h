#pragma once

#include "convoy/base/tree.h"
#include "convoy/exec/inference.h"

namespace convoy {

/// How often each class was taken for each other. Counts are exact in any order, so unlike a
/// Scorer's sums, one matrix serves all of a rank's slots.
class Confusion {
 public:
  /// It stays empty where the graph has no single labels, or too many classes to show.
  explicit Confusion(const Graph& graph);

  static int64_t host_bytes(const Graph& graph);

  void clear();
  void add(const InferenceSlot& slot, int64_t sample);
  /// All ranks call this together. The first then has everyone's counts.
  void collect(Communicator& ranks);

  /// A list for each true class; null if it is empty.
  Tree rows() const;

 private:
  int64_t classes_;
  std::vector<int64_t> counts_;  // [true, predicted]
};

}  // namespace convoy
