// All the memory that a rank holds while it trains, evaluates and saves: the plan's arena, and what
// lies beside it.
#pragma once

#include "convoy/fit/savings.h"
#include "convoy/fit/training_job.h"
#include "convoy/train/data_budget.h"

namespace convoy {

struct MemoryPart {
  std::string name;
  int64_t bytes = 0;
};

using MemoryParts = std::vector<MemoryPart>;

int64_t total_of(const MemoryParts& parts);
/// The ops in the programs of all phases.
int64_t count_nodes(const Graph& graph);

struct Footprint {
  MemoryParts host;
  MemoryParts gpu;             ///< None on the CPU.
  DataBudget data;             ///< The part of `host` that data_memory limits.
  int64_t unbacked_bytes = 0;  ///< Mapped but not resident, like stacks. `ulimit -d` counts it.
  int64_t lanes = 1;
  int64_t rounded_bytes = 0;  ///< The part of `gpu` for weights in 16 bits,
  int64_t graph_bytes = 0;    ///< and that for CUDA graphs.

  // Of one lane.
  int64_t activation_bytes = 0;
  int64_t live_bytes = 0;      ///< The most that is in use at once.
  int64_t unshared_bytes = 0;  ///< What it would take if no buffer were reused.

  int64_t resident_state_bytes = 0;  ///< The optimizer state in the device's arena.
  int64_t others_state_bytes = 0;    ///< The optimizer state that is left to the other ranks.
};

/// For the datasets' class names and the graph's record of them, with the copies that saving,
/// resuming and evaluating make.
int64_t class_name_bytes(const Graph& graph, const TrainingData& data);

/// For the graphs of the job's PyTorch modules, and the library that reads their files.
int64_t module_bytes(const JobSpec& job);

/// NCCL has one for all ranks, and where they span nodes a second for those of a node.
int nccl_communicators(int ranks, int ranks_on_node, bool stages_exchange);

/// An estimate of the GPU memory that the driver keeps for the plan's CUDA graphs.
int64_t graph_bytes(const Plan& plan);

/// The part of `gpu` that a card's free memory no longer shows once the engine and the transport
/// have started, and the links are made.
int64_t started_gpu_bytes(int communicators);

/// The size of one of the job's checkpoints.
int64_t checkpoint_bytes(const TrainingJob& training);

/// The most that the run's one copy of its frozen weights takes, which is 0 if it needs none.
int64_t frozen_copy_bytes(const TrainingJob& training);

}  // namespace convoy
