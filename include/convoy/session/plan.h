// Whether a job fits, how long it will take, and what to request for it.
#pragma once

#include "convoy/fit/conv_review.h"
#include "convoy/fit/forecast.h"
#include "convoy/session/job_source.h"

namespace convoy {

struct PlanOptions {
  JobOptions job;
  bool graph = false;  ///< Whether to describe the programs too.
};

/// What a layer holds and computes for one micro-batch, forward and backward.
struct LayerCost {
  std::string name;
  std::string type;
  Shape shape;  ///< The output for one sample.
  int64_t parameters = 0;
  int64_t activation_bytes = 0;
  double flops = 0;
  CONVOY_FIELDS(name, type, shape, parameters, activation_bytes, flops)
};

/// A layout on which `bench` or `train` has timed this job.
struct MeasuredChoice {
  std::string choice;
  std::string gpu;
  std::string host;
  double samples_per_second = 0;
  CONVOY_FIELDS(choice, gpu, host, samples_per_second)
};

struct PlanResult {
  std::string point;   ///< The point of a sweep that was planned, if any,
  int64_t points = 1;  ///< and how many it was chosen from.
  int64_t parameters = 0;
  int64_t batch = 0;
  int64_t steps = 0;
  int64_t staged_bytes = 0;
  std::vector<LayerCost> layers;
  Forecast forecast;
  Scaling scaling;
  std::vector<MeasuredChoice> measurements;  ///< The fastest comes first.
  std::optional<ConvReview> convolutions;    ///< Only a plan for a GPU has one.
  std::vector<std::string> advice;
  /// On request, describe_programs() of the graph as it would run, with the savings applied.
  std::optional<Tree> programs;
};

/// Reads the shape of the data, but starts no device and writes nothing. Of a sweep it plans a
/// point that cannot run, or else the largest. A job that does not fit is a result; a job that is
/// wrong throws InputError.
PlanResult plan(const PlanOptions& options);

Tree to_tree(const PlanResult& result);

/// For printing: where several copies of a block cost the same as the one before them, one row with
/// their sums stands for them.
std::vector<LayerCost> fold_repeats(const std::vector<LayerCost>& layers);

}  // namespace convoy
