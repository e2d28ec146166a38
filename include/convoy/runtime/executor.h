// Runs a plan. After construction it allocates nothing.
#pragma once

#include "convoy/data/loader.h"
#include "convoy/runtime/rank.h"

namespace convoy {

class Updater;

class Executor {
 public:
  explicit Executor(const Rank& rank);
  ~Executor();

  /// One whole step, on all ranks together. `batches` holds this rank's slots.
  void train_step(int64_t step, std::span<const MicroBatch> batches);

  /// Evaluates up to one micro-batch per lane. Each gives one copy of the layout's metrics.
  void score(std::span<const MicroBatch> batches, std::span<float> metrics);

  /// Runs the training program node by node and returns seconds[node][round], updating nothing. It
  /// is for profiles, and does allocate.
  std::vector<std::vector<double>> time_nodes(const MicroBatch& batch, int rounds);

 private:
  struct PreparedSlot {
    const Sequence* program;
    const Sequence* additions;
    kernels::SlotInfo info;
  };

  /// Where a feed goes in a lane's activations.
  struct Inlet {
    Feed feed;
    int64_t offset;
    int64_t bytes;
  };

  static std::vector<Inlet> inlets_of(const Program& program, const ProgramPlan& plan);
  void upload(int lane, const std::vector<Inlet>& inlets, const MicroBatch& batch,
              const kernels::SlotInfo* info);

  const Rank& rank_;
  std::vector<Inlet> train_inlets_;
  std::vector<Inlet> eval_inlets_;
  std::vector<PreparedSlot> slots_;
  std::vector<const Sequence*> eval_programs_;
  std::unique_ptr<Updater> updater_;
};

}  // namespace convoy
