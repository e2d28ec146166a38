// Which of a job's convolutions do not get cuDNN's first choice, why, and what would help.
#pragma once

#include <functional>

#include "convoy/base/record.h"
#include "convoy/device/conv_choice.h"
#include "convoy/graph/graph.h"

namespace convoy {

/// A pass of a layer that runs on another algorithm than cuDNN's first choice.
struct ConvSetback {
  std::string layer;
  std::string pass;
  std::string kind;    ///< "later_choice", "no_tensor_cores", "failure" or "last_resort".
  int64_t engine = 0;  ///< cuDNN's number for the algorithm that it takes.
  std::string why;
  std::string advice;
  CONVOY_FIELDS(layer, pass, kind, engine, why, advice)
};

struct ConvReview {
  int64_t passes = 0;  ///< How many of the layers' passes cuDNN runs.
  std::vector<ConvSetback> setbacks;
  std::string unchecked;  ///< Why there is no review, where cuDNN could not be asked.
  CONVOY_FIELDS(passes, setbacks)

  /// A paragraph, or nothing for a job that leaves no convolution to cuDNN.
  std::string describe() const;

  /// A line for each setback that makes a run far slower, or may change its bits.
  std::vector<std::string> grave_setbacks() const;
};

/// Whether a GPU would leave any of the graph's convolutions to cuDNN.
bool uses_cudnn(const Graph& graph, bool tf32);

/// Asks `choose` once for each shape. If that throws an Error, this adds the layer's name to it.
ConvReview review_convolutions(const Graph& graph, bool tf32,
                               const std::function<ConvChoice(const ConvCommand&)>& choose);

}  // namespace convoy
