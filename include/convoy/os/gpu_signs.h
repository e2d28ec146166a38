// Whether a job is meant to have a GPU, told without loading CUDA.
#pragma once

#include "convoy/base/files.h"

namespace convoy {

/// Why to expect a GPU, such as "the scheduler granted a GPU (SLURM_JOB_GPUS=0)". Empty where the
/// scheduler granted none and the machine, whose /dev and /sys lie under `root`, has none.
std::string find_sign_of_gpu(const Path& root = "/");

}  // namespace convoy
