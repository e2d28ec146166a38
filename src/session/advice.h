#pragma once

#include "convoy/session/fit_problem.h"

namespace convoy {

/// For a job that does not fit even with the smallest footprint. Each change that it offers has
/// been planned.
std::vector<std::string> advise(const Workload& workload, const FitProblem& given,
                                const Footprint& min_memory, int gpu_architecture);

}  // namespace convoy
