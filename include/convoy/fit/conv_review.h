// Which of a job's convolutions do not get cuDNN's first choice, why, and what would help.
#pragma once

#include <functional>

#include "convoy/base/subprocess.h"
#include "convoy/base/tree.h"
#include "convoy/device/conv_choice.h"
#include "convoy/graph/graph.h"

namespace convoy {

using ChooseAlgorithm = std::function<ConvChoice(const ConvCommand&)>;

/// Whether a GPU would leave any of the graph's convolutions to cuDNN.
bool uses_cudnn(const Graph& graph, bool tf32);

/// Asks `choose` once for each shape, and throws its Error with the layer's name. The result has
/// `passes`, the count of layers' passes that cuDNN runs, and `setbacks`, which
/// docs/convolutions.md describes.
Tree review_convolutions(const Graph& graph, bool tf32, const ChooseAlgorithm& choose);

/// A paragraph, or nothing for a job that leaves no convolution to cuDNN.
std::string format_review(const Tree& review);

/// A line for each setback that makes a run far slower, or may change its bits.
std::vector<std::string> grave_setbacks(const Tree& review);

}  // namespace convoy
