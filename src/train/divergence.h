// Noticing that training has gone beyond the range of its numbers, and finding where.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/exec/executor.h"

namespace convoy {

constexpr const char* divergence_advice =
    "lower lr, set warmup_steps or clip_norm, or normalise the data with mean and std";

/// The name of a loss of the last step that is not finite, or null. All ranks get the same answer.
/// It waits for that step, and allocates nothing.
const std::string* find_bad_loss(const Rank& rank);

/// Throws InputError if a step so far has met a fault, such as a module's index outside its axis.
void require_no_faults(const Rank& rank, int64_t steps);

/// Whether fp16's loss scaling skips the steps that overflow.
bool skips_bad_steps(const Graph& graph);

/// Each loss scale and its count of skipped steps, as fields for the metrics. Throws DivergedError
/// if gradients have overflowed at the smallest scale.
Tree check_loss_scales(const Rank& rank, Executor& executor, int64_t steps,
                       std::span<const MicroBatch> last_batches);

/// Takes `steps` on all ranks. From the step `suspect` on it looks for values that are not finite
/// before each update, and stops to say where the first is. Empty if there is none, and nothing if
/// `must_stop`, on which the ranks must agree.
std::optional<std::string> repeat_steps(const Rank& rank, Executor& executor, Loader& loader,
                                        Range steps, int64_t suspect,
                                        const std::function<bool()>& must_stop);

}  // namespace convoy
