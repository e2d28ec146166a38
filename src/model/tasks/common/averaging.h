// task.average: an exponential moving average of the weights, which is what a run delivers.
#pragma once

#include "convoy/graph/graph.h"
#include "convoy/job/job.h"

namespace convoy {

/// The average's decay, or 0 for a job without one. It writes no default into the [task] table.
double read_average(Section task);

/// Turns `variable`, which must become the graph's next, into the average of `source`. The last
/// phase updates it.
void make_average(Graph& graph, Variable& variable, VariableId source, double decay);

/// Gives each weight that training moves an average, if the job asks for that and its task has made
/// none itself. The eval and sample programs then read the averages in place of the weights. A
/// discriminator gets none.
void average_weights(Graph& graph, JobSpec& job);

}  // namespace convoy
