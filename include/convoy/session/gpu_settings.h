// The precision and the micro-batch that suit a GPU, and what other choices cost.
#pragma once

#include "convoy/session/gpu_target.h"
#include "convoy/session/workload.h"

namespace convoy {

/// A key of [train].
struct GpuSetting {
  std::string key;
  Tree value;
  std::string reason;
};

/// For a new job, which `workload` holds as the CPU would run it.
std::vector<GpuSetting> settings_for_gpu(const Workload& workload, const GpuTarget& gpu);

/// A line for each setting that makes a step on so many ranks much slower than it need be.
std::vector<std::string> costs_of_settings(const Workload& workload, const GpuTarget& gpu,
                                           int ranks);

}  // namespace convoy
