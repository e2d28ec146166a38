// A job's memory, time and request, worked out without running it.
#pragma once

#include "convoy/cluster/site.h"
#include "convoy/fit/fit.h"

namespace convoy {

/// What is known of a job's GPUs before it runs. Members are empty or 0 where nothing says.
struct GpuTarget {
  std::string type;  ///< What to ask a scheduler for.
  std::string name;  ///< For messages: "the 'a100' card".
  int architecture = 0;
  int64_t memory = 0;
  int per_node = 0;
};

/// Where a job is meant to run.
struct Target {
  std::optional<Site> site;  ///< Without one, the target is this machine.
  Layout layout;
  GpuTarget gpu;
};

struct Forecast {
  Request request;
  Fit fit;
  int64_t disk_bytes = 0;

  double seconds = 0;
  double reading_seconds = 0;        ///< To read a step's uncached rows, on average.
  double staging_seconds = 0;        ///< To copy the data to the nodes, at the start of each job.
  std::optional<Measurement> basis;  ///< Without one, the time is modelled.
  std::vector<Measurement> measurements;  ///< All that exist for this work, on any layout.
  int64_t jobs = 1;  ///< How many jobs of the request's walltime the run may need.

  std::vector<std::string> warnings;
  /// Why `script` and `submit` would refuse the request even if it fits, each with its fix.
  std::vector<std::string> refusals;

  bool can_run() const { return fit.fits() && refusals.empty(); }

  /// Throws InputError with the refusals, if there are any.
  void require_no_refusal() const {
    if (!refusals.empty()) throw InputError(join(refusals, "\n  and "));
  }
};

/// Forecasts the steps after `first_step`. Throws InputError if the GPU lacks the job's precision.
Forecast make_forecast(const TrainingJob& training, const Target& target, int64_t first_step);

/// More ranks are advised while each keeps this share of a single rank's speed.
constexpr double least_efficiency = 0.7;

struct Scaling {
  std::vector<Projection> projections;  ///< One for each number of ranks that the site allows.
  int advised_ranks = 1;
  std::string warning;  ///< Empty unless the request would waste much of its ranks' time.
};

/// How fast the job would train on other numbers of ranks.
Scaling project_scaling(const Forecast& forecast, const Site& site);

/// "measured by bench on node7", or that the time is modelled.
std::string describe_basis(const Forecast& forecast);

/// "2 nodes with 4 ranks of 8 cores, no GPU and 1.2 GiB of RAM each, for 01:30:00".
std::string describe_request(const Request& request);

// The precision and the micro-batch that suit a GPU, and what other choices cost.

/// "fp32", "tf32", "bf16" or "fp16", as a job file names it.
const char* precision_name(DType storage, bool tf32 = false);

/// A key of [train], and why it has this value.
struct GpuSetting {
  std::string key;
  Tree value;
  std::string reason;
};

/// Whether one such card holds the job in its best precision, without the savings that cost time.
bool fits_without_savings(const TrainingJob& training, const GpuTarget& gpu);

/// The settings for a new job, which is given as the CPU would run it.
std::vector<GpuSetting> settings_for_gpu(const TrainingJob& training, const GpuTarget& gpu);

/// A line for each setting that makes a step on so many ranks much slower than it need be.
std::vector<std::string> costs_of_settings(const TrainingJob& training, const GpuTarget& gpu,
                                           int ranks);

}  // namespace convoy
