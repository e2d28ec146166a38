// How long a job takes: from a measurement, or from a model.
#pragma once

#include "convoy/cluster/request.h"
#include "convoy/plan/work.h"

namespace convoy {

/// In seconds; 0 where unknown.
struct Timings {
  double start = 0;
  double step = 0;
  double eval_sample = 0;
  double save = 0;
};

/// What is left of a run.
struct Remainder {
  int64_t steps = 0;
  int64_t eval_samples = 0;
  int64_t saves = 0;                 ///< Those that depend on the step,
  double seconds_between_saves = 0;  ///< and those that depend on the time, unless it is 0.
};

double seconds_for(const Remainder& remainder, const Timings& timings);

/// From FLOPs, bytes and the rates alone.
Timings model_timings(const Work& work, int64_t checkpoint_bytes, const Layout& layout,
                      const Rates& rates);

/// What a step might take on some number of ranks.
struct Projection {
  Layout layout;
  double step;
  double exchange;    ///< Part of the step.
  double efficiency;  ///< The speed of each rank, as a share of a single rank's.
};

/// For each number that divides the slots, with ranks like those of `layout`. A step that was
/// measured on `layout` scales the modelled compute; 0 stands for none. `read_step` is how long one
/// node would take to read a step's rows.
std::vector<Projection> project_ranks(const Work& work, const Layout& layout, int most_per_node,
                                      const Rates& rates, double measured_step, double read_step);

/// `measured`, with what it lacks taken from `modelled`.
Timings complete_timings(const Timings& measured, const Timings& modelled);

struct Measurement {
  std::string site;  ///< Empty outside a generated script, unless --site was given.
  std::string host;
  std::string command;  ///< "bench" or "train".
  std::string gpu;      ///< The card's name; empty on the CPU.
  int ranks = 1;
  int threads = 1;
  Timings timings;

  bool is_for(const Layout& layout) const;
  Layout layout() const { return {!gpu.empty(), 1, ranks, threads}; }
};

/// Keeps it for later plans of work with this signature. A failure is only a warning.
void record_measurement(const std::string& signature, Measurement measurement);

/// The site's own, and then those made outside any site. The fastest come first within each.
std::vector<Measurement> find_measurements(const std::string& signature, const std::string& site);

}  // namespace convoy
