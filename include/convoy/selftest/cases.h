// The table of op cases, which `convoy doctor` and the tests share. Its rows are in
// src/selftest/cases.cpp.
#pragma once

#include "convoy/model/builder.h"

namespace convoy::selftest {

/// An input of a case. Its elements are `listed`, or else drawn uniformly from [low, high) and, for
/// an integer type, rounded down.
struct Input {
  TensorType type;
  double low = -1;
  double high = 1;
  bool has_gradient = false;
  std::vector<float> listed;
};

/// Appends a case's nodes, given its inputs, and returns its result y. To have further values
/// checked, it declares them as outputs of the builder's program.
using Recipe = std::function<ValueId(Builder&, const ValueIds&)>;

/// A row of the table.
struct Case {
  std::string name;  ///< Its first word names the op.
  std::vector<Input> inputs;
  Recipe recipe;
  /// A Python expression for y, or for a dict of y and the further outputs, in terms of the inputs
  /// a, b, c and so on. tools/python/op_fixtures.py evaluates it, and differentiates y.
  std::string pytorch;

  Mode mode = Mode::train;
  int fused_nodes = 0;        ///< Unless it is 0, the ops are fused and must leave so many nodes.
  bool fuses_chains = false;  ///< In 16 bits, its elementwise ops are fused.
  /// Its gradients pass through several products in turn, whose errors in TF32 add up.
  bool chains_products = false;
  bool writes_inputs = false;  ///< Update rules work in place.
  /// Draws the inputs as multiples of 1/8. That gives pools ties to break, and makes short products
  /// exact in any precision, so that rounding cannot move a value across a later ReLU's kink.
  bool is_coarse = false;

  /// Identifies PyTorch's stored results. It changes with the name and with the expression.
  uint32_t key() const;
};

std::vector<Case> all_cases();

/// A case's forward and backward pass in fp32, with the numbers that go in. The program's outputs
/// are y, the recipe's own, the statistics that layers observe, and the gradients.
class CaseProgram {
 public:
  struct Given {
    std::string name;  ///< "a", "b" and so on, a layer's variable, "slot_info", or "dy".
    ValueId value;
    std::vector<float> elements;
    bool has_gradient;
  };

  /// The inputs depend on the case's name alone, and are exact in `storage`.
  explicit CaseProgram(const Case& row, DType storage = DType::f32);

  const Program& program() const { return program_; }
  const std::vector<Given>& inputs() const { return inputs_; }
  /// The input as it lies in memory.
  std::vector<std::byte> bytes_of(const Given& input) const;

  /// Whether it has convolutions or matrix products, which each engine computes in its own way.
  bool has_products() const;
  /// Whether any of its ops can store tensors in 16 bits.
  bool has_half_form() const;

  /// Rounds the inputs first, so that every op that can take 16-bit floats does. Outputs stay fp32.
  void mix_precision(DType half_type);

 private:
  Program program_;
  std::vector<Given> inputs_;
  bool fuses_chains_;
};

/// The name of the output that holds an input's gradient.
std::string gradient_name(const std::string& input);

}  // namespace convoy::selftest
