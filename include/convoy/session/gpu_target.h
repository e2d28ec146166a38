// Whether a job is meant for GPUs, and what is known of them before it runs.
#pragma once

#include "convoy/cluster/site.h"

namespace convoy {

/// Empty or 0 where nothing says.
struct GpuTarget {
  std::string type;  ///< What to ask a scheduler for.
  std::string name;  ///< For messages: "the 'a100' card".
  int architecture = 0;
  int64_t memory = 0;
  int per_node = 0;
};

/// Without a site, the answer for `auto` is this machine's.
bool takes_gpu(const ResourceSpec& asked, const std::optional<Site>& site);

/// From the job, then the site. With no site and no type, it asks this machine's card, if any.
GpuTarget find_gpu_target(const ResourceSpec& asked, const std::optional<Site>& site);

}  // namespace convoy
