// Runs a plan. After construction it allocates nothing.
#pragma once

#include "convoy/data/loader.h"
#include "convoy/runtime/rank.h"

namespace convoy {

class Feeder;
class Updater;

class Executor {
 public:
  explicit Executor(const Rank& rank);
  ~Executor();

  /// One whole step, on all ranks together. `batches` holds this rank's slots, and is free again
  /// on return, although a GPU may still be working.
  void train_step(int64_t step, std::span<const MicroBatch> batches);

  /// Evaluates up to one micro-batch per lane. Each gives one copy of the layout's metrics.
  void score(std::span<const MicroBatch> batches, std::span<float> metrics);

  /// Runs the training program node by node and returns seconds[node][round], updating nothing. It
  /// is for profiles, and does allocate.
  std::vector<std::vector<double>> time_nodes(const MicroBatch& batch, int rounds);

 private:
  struct PreparedSlot {
    const Sequence* program;  ///< For the very last slot, only until the first bucket is ready.
    const Sequence* additions;
    kernels::SlotInfo info;
  };

  void prepare_lane(const Lane& lane);

  const Rank& rank_;
  std::unique_ptr<Feeder> train_feeder_;
  std::unique_ptr<Feeder> eval_feeder_;
  std::vector<PreparedSlot> slots_;
  std::vector<const Sequence*>
      segments_;  // the rest of the last slot, between one bucket and the next
  std::vector<const Sequence*> eval_programs_;
  std::unique_ptr<Updater> updater_;
};

}  // namespace convoy
