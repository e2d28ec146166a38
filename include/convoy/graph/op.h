// The contract of an operation. Ops own no memory and keep no state.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "convoy/base/shape.h"
#include "convoy/base/tree.h"

namespace convoy {

struct TensorType {
  Shape shape;
  DType dtype = DType::f32;

  int64_t elements() const { return element_count(shape); }
  int64_t bytes() const { return byte_count(shape, dtype); }

  /// The tensor as a matrix whose columns are its last axis.
  int64_t columns() const { return shape.back(); }
  int64_t rows() const { return elements() / columns(); }

  bool operator==(const TensorType&) const = default;
};

using TensorTypes = std::vector<TensorType>;

/// What rewrites and the planner may do with an op. The lists hold positions among the inputs or
/// outputs, and may name optional inputs that a node lacks.
struct OpTraits {
  /// Inputs whose memory the first output may take over.
  std::vector<size_t> overwrites;

  /// In mixed precision, these are either all stored in 16 bits or all in fp32.
  std::vector<size_t> half_inputs;
  std::vector<size_t> half_outputs;
  /// A product always takes those inputs in 16 bits. Other ops do if any of them comes that way.
  bool is_product = false;
  /// Only the first input decides that, since a norm must not round an x whose mean is far larger
  /// than its spread.
  bool follows_first_input = false;
  /// While it works in fp32, it can still read these inputs in 16 bits, which saves a cast.
  std::vector<size_t> widens_inputs;
  /// Likewise it can round its first output, and does so if all its readers are products.
  bool rounds_output = false;

  /// Its outputs have a limited range whatever the range of its inputs, as a norm's or tanh's do.
  bool bounds_output = false;
  /// No gradient flows through it, as through a comparison.
  bool stops_gradient = false;

  /// It touches few rows of a table, and so runs where the table lies.
  bool is_lookup = false;
  /// It copies its input between the device and the host, and lowers to nothing.
  bool is_transfer = false;
  /// It only rounds its input to 16 bits.
  bool is_rounding = false;

  /// If its output is a run of its first input's elements, the element at which that run starts.
  /// The planner may then let the two share memory.
  std::optional<int64_t> view_start;
  /// Where its first input is a variable, the first output takes that over, and so lasts until the
  /// next run. The variable must be state that no other node of the program reads.
  bool updates_variable = false;
};

/// A constant of an op, such as a convolution's stride, as printed programs show it.
struct Attribute {
  Attribute(const char* key, Tree scalar) : name(key), value(std::move(scalar)) {}
  template <class T>
  Attribute(const char* key, const std::vector<T>& list) : name(key), value(Tree::list_of(list)) {}

  std::string name;
  Tree value;
};

using Attributes = std::vector<Attribute>;

class Backward;
class Lowering;

class Op {
 public:
  virtual ~Op() = default;

  virtual std::string name() const = 0;

  /// The constants that decide what it computes, as far as its inputs' and outputs' types do not
  /// show them. Random keys are left out, and a gradient need not repeat those of its forward op.
  virtual Attributes attributes() const { return {}; }

  /// Throws InputError, saying what was found and the likely fix, when the inputs do not suit.
  virtual TensorTypes output_types(const TensorTypes& inputs) const = 0;

  virtual OpTraits traits() const { return {}; }

  /// Emits the commands that compute the outputs.
  virtual void lower(Lowering& lowering) const = 0;

  /// Appends nodes that turn the gradient of the first output into those of the inputs. Further
  /// outputs' gradients are an error unless the rule takes them. The default refuses.
  virtual void differentiate(Backward& backward) const;
};

using OpPtr = std::shared_ptr<const Op>;

}  // namespace convoy
