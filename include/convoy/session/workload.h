// A job with its data opened and its graph built. It needs no device and no MPI.
#pragma once

#include "convoy/fit/training_job.h"
#include "convoy/model/model.h"
#include "convoy/weights/checkpoint.h"

namespace convoy {

class Workload final : public TrainingJob {
 public:
  /// Reads no rows, and allocates no weights. The schedule goes on from that of a `resumed`
  /// checkpoint. Throws InputError.
  explicit Workload(JobSpec job, const std::optional<CheckpointHeader>& resumed = {});

  Graph graph_with(const std::function<void(JobSpec&)>& change) const override;
  int64_t staged_bytes() const override;
  CpuOverhead cpu_overhead_of(const Graph& graph) const override;

  /// As Model::classes.
  int64_t classes() const { return classes_; }

  bool evaluates_on_test_data() const { return evaluates_on_test_data_; }

  /// Replaces the job's data_memory.
  void limit_data_memory(int64_t bytes) { job_.resources.data_memory = data_.memory = bytes; }

  /// Says what a rank has for reading; see TrainingData.
  void read_with(int cores, bool keeps_pages) {
    data_.cores = cores;
    data_.keeps_pages = keeps_pages;
  }

  /// Sets what a new run standardises its targets by; see graph/target_scaling.h. Until then a
  /// sample of the training data stands in, which is enough for a benchmark.
  void scale_targets_by(std::vector<float> scaling) { target_scaling_ = std::move(scaling); }

  /// The files that hold the rows of all the job's datasets.
  std::vector<Path> data_files() const;

  /// From now on data() reads the copies that StagedFiles has made in `folder`.
  void read_copies_in(const Path& folder);

 private:
  void open_data(const Path& copies);
  Model model_of(JobSpec& job) const;
  void fill_target_scaling(std::span<float> values) const;

  std::vector<std::unique_ptr<Dataset>> datasets_;
  std::unique_ptr<FeatureNetwork> features_;
  std::vector<float> target_scaling_;
  int64_t classes_ = 0;
  bool evaluates_on_test_data_ = false;
};

/// What the CPU engine would hold beside its arena to run `graph`.
CpuOverhead cpu_overhead_of(const Graph& graph);

}  // namespace convoy
