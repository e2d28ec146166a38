#pragma once

#include "convoy/device/single_rank.h"
#include "convoy/job/job.h"
#include "convoy/runtime/executor.h"
#include "convoy/runtime/variables.h"

namespace convoy::gpu_check {

/// A job on synthetic data, ready to train on a few batches of made-up rows that it can learn.
class Workload {
 public:
  Workload(JobSpec job, Engine& engine);

  const Graph& graph() const { return graph_; }
  int64_t arena_bytes() const { return plan_.arena_bytes; }

  /// The engine may still be working on return.
  void train(int64_t steps);

  /// The last step's mean. Of a GAN, the discriminator's.
  double loss();

  /// Of the parameters and the running statistics.
  std::string weights_hash();

 private:
  void make_up_data(const JobSpec& job);

  SingleRank ranks_;
  Graph graph_;
  Plan plan_;
  std::unique_ptr<Transport> transport_;
  Rank rank_;
  Executor executor_;
  VariableStore variables_;
  std::vector<std::byte> rows_;
  std::vector<int32_t> labels_;
  std::vector<MicroBatch> slots_;  // of all batches
  int64_t step_ = 0;
};

}  // namespace convoy::gpu_check
