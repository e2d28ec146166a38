// Choosing the savings that make a job fit its memory.
#pragma once

#include "convoy/session/fit_problem.h"

namespace convoy {

/// Every saving, whatever its cost, but none that RAM has no room for. The job fits if this does.
FitResult min_memory(const FitProblem& problem);

/// The fastest that fits: no savings if there is no need, and the smallest if nothing fits.
FitResult fastest_fitting(const FitProblem& problem);

}  // namespace convoy
