// From a job to the graph that computes it.
#pragma once

#include "convoy/graph/graph.h"
#include "convoy/job/job.h"

namespace convoy {

/// What the model needs to know of the training data.
struct DataShape {
  Shape image;  ///< One sample, channels last.
  DType pixels = DType::u8;
  int64_t classes = 0;  ///< 0 where the dataset does not say.
};

struct Model {
  /// Its metrics are sums over samples, and the one named "samples" counts those.
  Graph graph;
  int64_t classes = 0;  ///< How many the network tells apart.
};

/// Checks the layers and fills in their defaults. The job's schedule_steps must be fixed. It
/// allocates no weights. Throws InputError.
Model build_model(JobSpec& job, const DataShape& data);

/// The learning rate of a step, counted from 0.
double learning_rate(const OptimizerSpec& optimizer, int64_t step);

}  // namespace convoy
