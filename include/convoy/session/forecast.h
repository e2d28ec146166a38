// A job's memory, time and request, worked out without running it.
#pragma once

#include "convoy/session/fit.h"
#include "convoy/session/gpu_target.h"
#include "convoy/session/reading_time.h"

namespace convoy {

struct Forecast {
  Request request;
  GpuTarget gpu;
  Fit fit;
  int64_t disk_bytes = 0;

  double seconds = 0;
  ReadingTime reading;                    ///< Without what a measured step or evaluation includes.
  std::optional<Measurement> basis;       ///< None: the time comes from the model.
  std::vector<Measurement> measurements;  ///< Of all layouts.
  int64_t jobs = 1;                       ///< How many of the request's walltime it may need.

  std::vector<std::string> warnings;
};

/// Without a site it is for this machine.
Layout layout_for(const Workload& workload, const std::optional<Site>& site);

/// For the steps after `first_step`.
Forecast make_forecast(const Workload& workload, const std::optional<Site>& site,
                       const Layout& layout, int64_t first_step);

/// Why `script` and `submit` would refuse the request, each with its fix. Memory is left to the
/// fit.
std::vector<std::string> refusals_of(const Workload& workload, const Request& request,
                                     const Site& site);

/// "measured by bench on node7", or that it is modelled.
std::string describe_basis(const Forecast& forecast);

/// "2 nodes, each with 4 ranks of 8 cores and 1.2 GiB of RAM, for 01:30:00".
std::string describe_request(const Request& request);
Tree request_tree(const Request& request);

}  // namespace convoy
