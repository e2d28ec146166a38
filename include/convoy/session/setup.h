// From a workload to a rank that is ready to run.
#pragma once

#include "convoy/session/job_source.h"
#include "convoy/session/session.h"
#include "convoy/session/workload.h"

namespace convoy {

/// start_device() for a job.
DeviceFacts start_device(const JobSpec& job, const JobOptions& options, bool debug_sync,
                         Session& session);

/// Slurm can run several nodes on one host, and grants each its own memory.
std::string name_of_node();

/// A rank's plan and arena.
class Setup {
 public:
  /// All ranks call this together. It checks the links, and then the fit, before it reserves the
  /// arena. It may shrink the workload's cache.
  Setup(Workload& workload, Session& session);

  const Rank& rank() const { return *rank_; }

  /// On the first rank: `planned_host_bytes`, `savings` and `convolutions`, as `convoy plan` gives
  /// them.
  const Tree& facts() const { return facts_; }

  /// For later plans. `facts` are start_device()'s. Too few steps are not worth keeping.
  void keep_timings(const std::string& site, const char* command, const DeviceFacts& facts,
                    const Timings& timings) const;

 private:
  void choose_savings(Session& session);

  const Workload& workload_;
  Savings savings_;
  Tree facts_ = Tree::table();
  Graph graph_;
  Plan plan_;
  std::optional<Rank> rank_;
};

}  // namespace convoy
