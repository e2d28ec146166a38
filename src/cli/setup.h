// From a workload to a rank that is ready to run.
#pragma once

#include "job_arguments.h"
#include "launch.h"
#include "workload.h"

namespace convoy::cli {

/// start_device() for a job.
Tree start_device(const JobSpec& job, const Arguments& arguments, Launch& launch);

/// Slurm can run several nodes on one host, and grants each its own memory.
std::string name_of_node();

/// A rank's plan and arena.
class Setup {
 public:
  /// All ranks call this together. It checks the fit before it reserves anything.
  Setup(const Workload& workload, Launch& launch);

  const Rank& rank() const { return *rank_; }

  /// The largest rank's, as `convoy plan` gives it.
  int64_t planned_host_bytes() const { return planned_host_bytes_; }

 private:
  int64_t planned_host_bytes_ = 0;
  Plan plan_;
  std::optional<Rank> rank_;
};

/// For later plans. `facts` are start_device()'s. Too few steps are not worth keeping.
void keep_timings(const Workload& workload, const std::string& site, const char* command,
                  const Tree& facts, int64_t steps, const Timings& timings);

}  // namespace convoy::cli
