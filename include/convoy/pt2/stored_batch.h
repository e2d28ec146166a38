// The batch that convoy.save_module stores, with what the module itself computed for it in PyTorch.
// python/convoy/_reference.py writes it, and has the same pattern() and sketch().
#pragma once

#include "convoy/pt2/archive.h"

namespace convoy::pt2 {

/// A tensor that PyTorch computed in float64. All sizes are Euclidean norms.
struct Expected {
  std::string name;  ///< A Port's, or the state_dict's.
  int64_t elements = 0;
  std::vector<double> sketch;
  double norm = 0;
  double error = 0;  ///< How far PyTorch's own fp32 lies from it.
  /// How far fp32 lies from it when the parameters move by some dozens of roundings. That covers
  /// each ReLU or maximum that rounding might tip the other way.
  double spread = 0;
};

struct StoredPass {
  std::vector<StoredTensor> draws;  ///< The results of random ops other than dropout, in order.
  std::vector<Expected> outputs;    ///< In the order of Program::outputs.
  /// The outputs, by their places, whose products with pattern() add up to what is differentiated.
  std::vector<int64_t> differentiated;
  std::vector<Expected> gradients;
  std::vector<Expected> buffers;  ///< After the pass.
};

struct StoredBatch {
  std::vector<StoredTensor> inputs;  ///< In the order of Program::inputs.
  /// Parameters that start as zeros would hide the gradients before them. For this batch, they are
  /// pattern() times their number here.
  std::map<std::string, double> filled;
  StoredPass training;
  StoredPass evaluation;
  /// What the module has that an export loses, such as "the autograd.Function Reverse".
  std::vector<std::string> suspects;
};

/// A fixed sequence of numbers between -1 and 1 that look random, and are exact in fp32.
double pattern(int64_t index);

/// Adds the elements into at most 32 sums, with the signs of pattern(). The distance between two
/// sketches is close to that between their tensors, wherever those differ.
std::vector<double> sketch(std::span<const float> values);

}  // namespace convoy::pt2
