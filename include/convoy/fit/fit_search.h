// The search for the savings that make a job fit its memory. No saving changes the result.
#pragma once

#include "convoy/fit/footprint.h"
#include "convoy/fit/training_job.h"
#include "convoy/os/limits.h"

namespace convoy {

/// The ranks as one node sees them. Unlike those of a Layout, the other nodes need not be like it.
struct RankLayout {
  bool on_gpu = false;
  int ranks = 1;
  int ranks_on_node = 1;
  int threads = 1;
  int ranks_on_gpu = 1;
};

/// Whether gradients pass between GPUs through host memory. NCCL refuses ranks that share a GPU.
inline bool is_staged(const ResourceSpec& resources, int ranks_on_gpu) {
  return resources.transport == "mpi" || ranks_on_gpu > 1;
}

struct MemoryLimits {
  MemoryLimit node;
  MemoryLimit process;
  MemoryLimit gpu;
  int most_nodes = 0;  ///< Advice spreads the ranks over no more nodes than this, unless it is 0.

  /// The RAM of a node that is known to be this run's own, for caching; or 0. It limits nothing.
  int64_t granted = 0;
  bool is_grant_still_to_ask = false;  ///< Then `granted` is the most that is worth asking for.
  bool allows_caching = true;          ///< It is false where a staged copy takes the spare RAM.
};

/// The bytes that a rank lacks under each limit; 0 where it has enough.
struct Excess {
  int64_t gpu = 0;
  int64_t node = 0;
  int64_t process = 0;
  int64_t data = 0;

  int64_t host() const { return std::max(node, process); }
  bool is_none() const { return gpu == 0 && host() == 0 && data == 0; }
};

struct FitResult {
  Savings savings;
  Footprint footprint;  ///< What a rank holds with those savings.
};

/// A job on some ranks under some limits. Advice tries out a change on a copy.
struct FitProblem {
  /// The job must outlive this.
  FitProblem(const TrainingJob& job, const RankLayout& where, MemoryLimits memory_limits);

  /// Replaces the job's graph with one of graph_with(), which must outlive this.
  void use_graph(const Graph& other);

  const DeviceModel& device() const { return layout.on_gpu ? cuda_model() : cpu_model(); }
  const FittedGraph& fitted(const Savings& savings) const { return fitter->fit(savings); }
  FitResult with(const Savings& savings) const;

  /// In both of these, `saving` is the graph with the savings. Nothing of that size is allocated,
  /// no device is started, and the time is modelled.
  Footprint footprint(const FittedGraph& saving, Savings savings) const;
  double step_seconds(const FittedGraph& saving, const Savings& savings, const Rates& rates) const;

  Excess excess(const Footprint& footprint) const;
  bool fits(const Footprint& footprint) const { return excess(footprint).is_none(); }

  /// All that a rank holds of the memory in which its arena lies: the GPU's, or else RAM.
  int64_t arena_memory(const Footprint& footprint) const;

  const TrainingJob* training = nullptr;
  const Graph* graph = nullptr;
  TrainingData data;
  RankLayout layout;
  MemoryLimits limits;
  bool stages_exchange = false;    ///< See is_staged().
  std::optional<CpuOverhead> cpu;  ///< Absent on a GPU.
  int64_t class_name_bytes = 0;
  int64_t module_bytes = 0;
  int64_t staged_bytes = 0;
  std::shared_ptr<Graph> unnamed_graph;  ///< Has no class names, since the fitter copies it often.
  std::shared_ptr<Fitter> fitter;
  /// Footprints are those of rank_with_most_buffers() alone, which are quick to find.
  bool is_one_ranks = false;
};

/// Takes every saving that RAM has room for, whatever its cost. The job fits only if this does.
FitResult min_memory(const FitProblem& problem);

/// The fastest savings that fit: none if none are needed, and min_memory() if nothing fits.
FitResult fastest_fitting(const FitProblem& problem);

}  // namespace convoy
