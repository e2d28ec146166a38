// One node of a program while it is translated, and the table of translations.
#pragma once

#include <set>

#include "convoy/graph/graph.h"
#include "tensor.h"

namespace convoy::onnx {

/// A row must ask for each of its node's attributes and inputs, or the node is refused. So an
/// option that an op gains later is never dropped unnoticed.
class Call {
 public:
  /// `tensor_of_value` gives any value that the program computes before the node.
  Call(Draft& its_draft, const Program& its_program, const convoy::Node& its_node,
       std::function<Tensor(ValueId)> tensor_of_value);

  size_t input_count() const { return node.inputs.size(); }
  Tensor input(size_t i);
  Tensors inputs();
  /// For a row that reads what an input is made from, in place of the input itself.
  ValueId input_value(size_t i);
  Tensor tensor(ValueId value) const { return tensor_of_value_(value); }
  const Shape& output_shape() const { return program.type(node.outputs[0]).shape; }

  /// Null if the op leaves it out.
  const Tree& attribute(const std::string& name);
  int64_t integer(const std::string& name) { return attribute(name).integer(); }
  int64_t integer(const std::string& name, int64_t fallback);
  float real(const std::string& name) { return static_cast<float>(attribute(name).real()); }
  float real(const std::string& name, float fallback);
  bool flag(const std::string& name);
  /// Empty if the op leaves it out.
  Integers integers(const std::string& name);
  /// For attributes that do not bear on inference, or that the shapes also tell.
  void ignore(const Names& names) { read_.insert(names.begin(), names.end()); }
  void ignore_attributes();

  /// Throws InputError, which names what the row has not asked for.
  void require_all_read() const;

  Draft& draft;
  const Program& program;
  const convoy::Node& node;
  /// A row puts the outputs after the first here, as far as other nodes may read them.
  Tensors further_outputs;

 private:
  std::function<Tensor(ValueId)> tensor_of_value_;
  Tree attributes_ = Tree::table();
  std::set<std::string> read_;
  std::set<size_t> read_inputs_;
};

/// Returns the node's first output. It may throw InputError, with only the cause.
using Row = Tensor (*)(Call&);
/// By the ops' names.
using Rows = std::map<std::string, Row>;

Rows attention_rows();
Rows conv_rows();
Rows elementwise_rows();
Rows index_rows();
Rows input_rows();
Rows norm_rows();
Rows product_rows();
Rows recurrent_rows();
Rows resize_rows();
Rows view_rows();

/// The row of all elementwise ops that have none of their own. It goes by the op's term.
Tensor translate_formula(Call& call);

/// y[..., o, ...] = the sum over i of matrix[o, i] * x[..., i, ...], along that axis.
Tensor mix_axis(const Tensor& x, int64_t axis, const std::vector<float>& matrix);

}  // namespace convoy::onnx
