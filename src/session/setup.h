// From a workload to a rank that is ready to run.
#pragma once

#include "convoy/data/staging.h"
#include "convoy/fit/conv_review.h"
#include "convoy/fit/fit.h"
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
  /// arena. It may change the size of the workload's cache. For a new run, the first rank checks
  /// the job's modules in between.
  Setup(Workload& workload, const JobSource& source, Session& session, bool is_new_run = false);

  const Rank& rank() const { return *rank_; }

  /// The planned memory, the savings and the convolutions for a summary. Only the first rank has
  /// them.
  const Tree& facts() const { return facts_; }
  const ConvReview& convolutions() const { return convolutions_; }

  /// Records the timings for later plans, unless the steps were too few. `facts` are
  /// start_device()'s, and `step_wait_seconds` is the part of the step that waited for data.
  void keep_timings(const std::string& site, const char* command, const DeviceFacts& facts,
                    Timings timings, const ReadingFacts& reading, double step_wait_seconds,
                    std::optional<double> undisturbed_step_seconds = {}) const;

 private:
  /// Returns whether to stage, which it refuses where the copy would take RAM that is not there.
  bool choose_savings(Session& session, bool stages_in_ram);
  void record_fit(const Fit& fit, bool on_gpu);
  void stage(Workload& workload, const Path& folder, Communicator& ranks);

  const Workload& workload_;
  std::string data_signature_;  // Staging changes the workload's.
  Savings savings_;
  Caching caching_;
  Tree facts_ = Tree::table();
  ConvReview convolutions_;
  Graph graph_;
  Plan plan_;
  std::optional<Rank> rank_;
  std::unique_ptr<StagedFiles> staged_;
  std::optional<double> staging_seconds_;
};

}  // namespace convoy
