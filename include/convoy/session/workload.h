// A job with its data opened and its graph built. It needs no device and no MPI.
#pragma once

#include "convoy/cluster/timing.h"
#include "convoy/fit/savings.h"
#include "convoy/model/model.h"
#include "convoy/train/trainer.h"
#include "convoy/weights/checkpoint.h"

namespace convoy {

/// For a variable of the environment that is 1, 0 or unset. Throws InputError.
bool is_switched_on(const char* variable, bool by_default);

inline bool allows_cuda_graphs() {
  return is_switched_on("CONVOY_GPU_GRAPHS", true);
}

/// Adds the savings that a graph does not show.
Work work_with(Work work, const Savings& savings);

class Workload {
 public:
  /// Reads no rows, and allocates no weights. The schedule goes on from that of a `resumed`
  /// checkpoint. Throws InputError.
  explicit Workload(JobSpec job, const std::optional<CheckpointHeader>& resumed = {});
  Workload(Workload&&) = delete;  // Its graph refers to it.

  /// With all its defaults fixed.
  const JobSpec& job() const { return job_; }
  const TrainingData& data() const { return data_; }
  const Graph& graph() const { return graph_; }
  int64_t steps() const { return steps_; }
  int64_t eval_every() const;
  bool evaluates_on_test_data() const { return evaluates_on_test_data_; }

  /// The graph as it would be after a change to the job. Throws InputError.
  Graph graph_with(const std::function<void(JobSpec&)>& change) const;

  /// In place of the job's data_memory.
  void limit_data_memory(int64_t bytes) { job_.resources.data_memory = data_.memory = bytes; }

  /// Those that hold the rows of all its datasets.
  std::vector<Path> data_files() const;

  /// What each node's own disk must hold; 0 unless the job stages its data. Files that are planned
  /// for before they are filled count at the size of their rows.
  int64_t staged_bytes() const;

  /// From now on data() reads the copies that StagedFiles has made in `folder`.
  void read_copies_in(const Path& folder);

  /// `fitted` is the work of the graph with these savings.
  Work work(const Work& fitted, const Savings& savings) const;
  Remainder remainder_after(int64_t step) const;

 private:
  void open_data(const Path& copies);
  Model model_of(JobSpec& job) const;

  JobSpec job_;
  std::vector<std::unique_ptr<Dataset>> datasets_;
  TrainingData data_;
  std::unique_ptr<FeatureNetwork> features_;
  int64_t classes_ = 0;
  int64_t steps_ = 0;
  bool evaluates_on_test_data_ = false;
  Graph graph_;
};

}  // namespace convoy
