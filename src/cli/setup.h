// From a command line to a rank that is ready to run.
#pragma once

#include "arguments.h"
#include "convoy/job/job.h"
#include "convoy/runtime/trainer.h"
#include "launch.h"

namespace convoy::cli {

/// --set, --debug-sync, and a flag for each key of [resources].
std::vector<Option> job_options();

JobSpec load_job(const Arguments& arguments);

/// start_device() for a job.
Tree start_device(const JobSpec& job, const Arguments& arguments, Launch& launch);

/// A job's data, graph and plan.
class Setup {
 public:
  /// Opens the data, fixes the job's remaining defaults, plans, and reserves the arena.
  Setup(JobSpec& job, Launch& launch);

  const TrainingData& data() const { return data_; }
  const Rank& rank() const { return *rank_; }
  int64_t steps() const { return steps_; }

 private:
  void open_data(const JobSpec& job);
  void check_memory(const ResourceSpec& resources, const DeviceModel& device) const;

  std::vector<std::unique_ptr<Dataset>> datasets_;
  TrainingData data_;
  int64_t steps_ = 0;
  Graph graph_;
  Plan plan_;
  std::optional<Rank> rank_;
};

}  // namespace convoy::cli
