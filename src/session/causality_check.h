#pragma once

#include "convoy/session/workload.h"

namespace convoy {

/// Throws InputError if the job's language model is a PyTorch module whose scores at one position
/// change with the tokens after it. Such a model learns to copy them, and its loss looks splendid.
///
/// It runs the module twice on the CPU, so it never refuses one that is causal. It warns where that
/// would take too much time or memory, and does nothing for any other job.
void require_causal_module(const Workload& workload);

}  // namespace convoy
