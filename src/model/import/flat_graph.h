// An exported graph as one list of nodes, which is what the importer's passes work on.
#pragma once

#include <set>

#include "call.h"

namespace convoy::aten {

struct Step {
  pt2::Node node;
  const Row* row = nullptr;  ///< Null if the table has none for the op.
  bool writes = false;       ///< Whether the result replaces the elements of the first argument.
  bool is_view = false;      ///< Whether the results share the first argument's memory.
  bool is_without_gradient = false;  ///< Whether it runs under torch.no_grad().
};

struct FlatGraph {
  std::vector<Step> steps;
  std::map<std::string, pt2::TensorMeta> tensors;
  std::vector<pt2::Port> outputs;

  /// Returns null if the value is no tensor.
  const pt2::TensorMeta* meta(const std::string& value) const;
};

/// Puts the nodes of subgraphs in the place of their calls, and finds each node's row.
FlatGraph flatten(const pt2::Program& program);

/// Makes the node a call of another op, which neither writes nor shares memory.
void replace_op(Step& step, std::string op, std::vector<pt2::NamedArgument> inputs);

/// Ends the graph with a submodule's last node. Throws InputError if it has none.
void end_with_module(FlatGraph& graph, const std::string& module);

/// Drops the nodes that neither lead to an output, nor write, nor draw, nor check a size.
void drop_dead_steps(FlatGraph& graph, const pt2::Program& program);

/// The stored tensors that the graph writes to, by their names as inputs. What norms do to their
/// running statistics does not count.
std::set<std::string> written_inputs(const FlatGraph& graph, const pt2::Program& program);

/// Whether it is a form of dropout that returns its very argument when it drops nothing.
bool is_dropout(const pt2::Node& node);

/// Whether it is a batch norm's counter, which convoy does not keep.
bool is_batch_counter(const pt2::StoredTensor& tensor);

// Reading nodes.

/// Returns null if the argument is missing or None.
const pt2::Argument* find_argument(const pt2::Node& node, std::string_view name);
/// The names of the values in an argument, or in a node's arguments or results, in order.
std::vector<std::string> values_in(const pt2::Argument& argument);
std::vector<std::string> values_read_by(const pt2::Node& node);
std::vector<std::string> values_made_by(const pt2::Node& node);
/// The value that is the node's first argument. Empty if that is none.
std::string first_value(const pt2::Node& node);
/// The op's name without the underscore of an in-place form.
std::string plain_op(const pt2::Node& node);
/// As in "conv2d in 'layer1.conv1' (net.py:12)".
std::string describe(const pt2::Node& node);

pt2::Argument value_argument(std::string name);
pt2::Argument integer_argument(int64_t number);
pt2::Argument integers_argument(const Shape& numbers);

/// The row of exactly this op, or else null.
const Row* find_row(const std::string& op);
/// The names of PyTorch's ops that have rows, in order.
std::vector<std::string> supported_ops();

/// An op of the importer's own: (self, dim, size) -> self with another extent on an axis along
/// which it only repeats itself.
constexpr const char* stretch_op = "convoy.stretch";
/// Likewise (self, size) -> self in that shape.
constexpr const char* reshape_op = "convoy.reshape";
/// Likewise (self) -> ones of self's shape.
constexpr const char* ones_op = "convoy.ones";
/// Likewise (self) -> self, and (self) -> self without a gradient.
constexpr const char* same_op = "convoy.same";
constexpr const char* detach_op = "convoy.detach";

}  // namespace convoy::aten
