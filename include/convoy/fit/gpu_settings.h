// The precision and the micro-batch that suit a GPU, and what other choices cost.
#pragma once

#include "convoy/fit/forecast.h"

namespace convoy {

/// "fp32", "tf32", "bf16" or "fp16", as a job file names it.
const char* precision_name(DType storage, bool tf32 = false);

/// A key of [train], and why it has this value.
struct GpuSetting {
  std::string key;
  Tree value;
  std::string reason;
};

/// The settings for a new job, which is given as the CPU would run it.
std::vector<GpuSetting> settings_for_gpu(const TrainingJob& training, const GpuTarget& gpu);

/// A line for each setting that makes a step on so many ranks much slower than it need be.
std::vector<std::string> costs_of_settings(const TrainingJob& training, const GpuTarget& gpu,
                                           int ranks);

}  // namespace convoy
