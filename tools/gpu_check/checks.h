// The checks, each of which starts the first visible GPU.
#pragma once

#include "convoy/job/job.h"

namespace convoy::gpu_check {

struct Finding {
  std::string summary;  ///< Its first line goes into the table of stages.
  Tree record;
  bool passed = true;
};

Finding check_device();

/// Writes cuDNN's description of the device to `file`.
Finding record_profile(const Path& file);

Finding check_ops(const std::string& precision);
Finding check_nccl();

/// Whether the loss stays finite and at least halves. The record depends on nothing but the bits.
Finding check_training(const JobSpec& job);

Finding measure_memory(JobSpec job);
Finding measure_speed(JobSpec job, int64_t warmup_steps);

}  // namespace convoy::gpu_check
