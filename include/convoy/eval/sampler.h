// Pictures from a graph's sample program. One rank does it alone.
#pragma once

#include <functional>

#include "convoy/base/picture.h"
#include "convoy/exec/inference.h"

namespace convoy {

struct SampleRequest {
  int64_t count = 1;
  uint32_t seed = 0;   ///< A sample's noise depends on this, its number, and the job's seed.
  int32_t label = -1;  ///< For a conditional generator. Negative: each line of a grid has the next.
};

bool draws_pictures(const Graph& graph);

/// The grid that a run draws at each evaluation.
SampleRequest usual_grid(const Graph& graph);
/// The size of a grid of `count` samples; its values are left empty.
Picture grid_shape(const Graph& graph, int64_t count);
/// What drawing and writing the usual grid takes.
int64_t grid_host_bytes(const Graph& graph);

class Sampler {
 public:
  /// One picture for each output of the program. A volume shows its middle slice.
  using Use = std::function<void(int64_t index, const std::vector<Picture>& panels)>;

  explicit Sampler(const Rank& rank);

  /// A program that reads data gets rows that are spread evenly over `inputs`, and at most all.
  int64_t count_for(const SampleRequest& request, const Dataset* inputs) const;
  void draw(const SampleRequest& request, Dataset* inputs, const Use& use);
  Picture grid(const SampleRequest& request, Dataset* inputs);

 private:
  const Graph& graph_;
  Inference inference_;
};

}  // namespace convoy
