// What the tasks share whose targets may be missing. Their means are over the batch's known values.
#pragma once

#include "task.h"

namespace convoy {

/// Reports `sum`, as add_mean_loss() gives it, as the mean over the known targets. Returns `sum`.
ValueId add_mean_over_known(Builder& builder, const std::string& name, ValueId sum);

/// Takes the place of TaskBuilder::finish(), and counts the known `targets` for the means. Where
/// none is missing, the gradients have just the bits that finish() would give them.
void finish_over_known(Builder& builder, TaskBuilder& task, ValueId loss, ValueId targets);

}  // namespace convoy
