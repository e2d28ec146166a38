// From a workload to a rank that is ready to run.
#pragma once

#include "convoy/data/staging.h"
#include "convoy/fit/conv_review.h"
#include "convoy/session/job_source.h"
#include "convoy/session/session.h"
#include "convoy/session/workload.h"

namespace convoy {

/// Checks that all ranks have the same job, and are as many as --ranks says. Then starts the
/// device.
DeviceFacts start_device(const JobSpec& job, const JobOptions& options, bool debug_sync,
                         Session& session);

/// Makes a rank's plan, reserves its arena, and stages the data if the job asks for that.
class Setup {
 public:
  /// All ranks call this together. It checks the links, and then the fit, before it reserves the
  /// arena. It may shrink the workload's cache. The name of the `run` must be unique among live
  /// jobs, since its staged files replace those that a killed job left under that name. Without a
  /// name, they go by this process.
  Setup(Workload& workload, Session& session, const std::string& run = "");

  const Rank& rank() const { return *rank_; }

  /// The planned memory, the savings and the convolutions for a summary. Only the first rank has
  /// them.
  const Tree& facts() const { return facts_; }
  const ConvReview& convolutions() const { return convolutions_; }

  /// Records the timings for later plans, unless the steps were too few. `facts` are
  /// start_device()'s.
  void keep_timings(const std::string& site, const char* command, const DeviceFacts& facts,
                    const Timings& timings) const;

 private:
  void choose_savings(Session& session);

  const Workload& workload_;
  Savings savings_;
  Tree facts_ = Tree::table();
  ConvReview convolutions_;
  Graph graph_;
  Plan plan_;
  std::optional<Rank> rank_;
  std::unique_ptr<StagedFiles> staged_;
};

}  // namespace convoy
