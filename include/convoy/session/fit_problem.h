// A job on some ranks under some limits, and what it takes with given savings.
#pragma once

#include "convoy/fit/footprint.h"
#include "convoy/os/limits.h"
#include "convoy/session/workload.h"

namespace convoy {

/// Unlike a Layout's, these nodes need not be alike.
struct RankLayout {
  bool on_gpu = false;
  int ranks = 1;
  int ranks_on_node = 1;
  int threads = 1;
  int ranks_on_gpu = 1;  ///< Ranks that share a GPU exchange through host memory.
};

struct MemoryLimits {
  MemoryLimit node;
  MemoryLimit process;
  MemoryLimit gpu;
  int most_nodes = 0;  ///< That advice may spread the ranks over; 0 for any number.
};

/// The bytes that a rank lacks; 0 where it has enough.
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
  Footprint footprint;
};

/// One way to run a job, before any savings.
struct FitProblem {
  FitProblem(const Workload& workload, const RankLayout& where, MemoryLimits memory_limits);

  /// It must outlive this.
  void use_graph(const Graph& other);

  const DeviceModel& device() const { return arrangement.on_gpu ? cuda_model() : cpu_model(); }
  const FittedGraph& fitted(const Savings& savings) const { return fitter->fit(savings); }
  /// `with` is the graph with these savings.
  Footprint footprint(const FittedGraph& with, const Savings& savings) const;
  FitResult choice(const Savings& savings) const;
  Excess excess(const Footprint& footprint) const;
  /// Of the memory that holds the arena.
  int64_t arena_memory(const Footprint& footprint) const;
  /// By the model of time.
  double step_seconds(const FittedGraph& with, const Savings& savings, const Rates& rates) const;

  const Graph* graph = nullptr;
  TrainingData data;
  RankLayout arrangement;
  MemoryLimits limits;
  bool stages_exchange = false;
  std::optional<CpuOverhead> cpu;
  int64_t class_name_bytes = 0;
  std::shared_ptr<Graph> unnamed_graph;  ///< Without class names, since the fitter copies it often.
  std::shared_ptr<Fitter> fitter;
  bool is_first_ranks = false;  ///< A search looks at that rank alone.
};

}  // namespace convoy
