// What the arguments of a module with its own loss are given. Everything here throws JobError.
#pragma once

#include "import/tensor.h"
#include "task.h"

namespace convoy {

/// Says in `task` what the datasets are to read for the module's forward(). `keys` is [task], whose
/// `inputs` may give an argument another array than that of its own name.
void ask_for_arguments(const NetworkSpec& network, Section keys, TaskSpec& task);

/// Feeds all of forward()'s tensors, in order, and sets the task's label_limit.
aten::Tensors feed_arguments(Builder& builder, TaskBuilder& task);

}  // namespace convoy
