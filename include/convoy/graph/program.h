// A program is a linear list of nodes over immutable values. It computes one micro-batch.
#pragma once

#include "convoy/graph/op.h"

namespace convoy {

using ValueId = int32_t;
using VariableId = int32_t;
using ValueIds = std::vector<ValueId>;

constexpr ValueId no_value = -1;

/// An input of a program. For each micro-batch the executor fills it from the dataset's field of
/// the same name, whose shape is the feed's without the first axis. The exceptions are the feed
/// named `step_info_feed`, and those that a Carry fills.
struct Feed {
  std::string name;
  ValueId value = no_value;
};

/// This feed holds a kernels::SlotInfo: the step, and the micro-batch's place in the batch.
constexpr const char* step_info_feed = "step_info";

struct Value {
  enum class Source { feed, variable, node, removed };

  TensorType type;
  Source source = Source::node;
  int32_t index = 0;     ///< The number of the feed, variable or node that it comes from.
  int64_t first = 0;     ///< For a part of a variable, the element that it starts at.
  bool on_host = false;  ///< Whether it lies in RAM while the program runs on a GPU.
};

struct Node {
  OpPtr op;
  ValueIds inputs;
  ValueIds outputs;
  std::string layer;         ///< The name of its layer, for messages and profiles.
  bool is_backward = false;  ///< Nodes of the backward pass follow all others.
};

/// A value that outlives the program. It is written straight to its variable's place in a buffer
/// of sums, to be added up over the micro-batches.
struct Contribution {
  VariableId variable = 0;
  ValueId value = no_value;
  int64_t first = 0;  ///< Where several parts make up the variable, this one's first element.
  /// An earlier value that lies in the same place, and that only `value`'s node reads, to add to
  /// it.
  ValueId start = no_value;
};

/// A value that the host reads once the program has run.
struct Output {
  std::string name;
  ValueId value = no_value;
};

/// After the program, `next` is copied to `feed`, for the next run of the program in the same lane.
struct Carry {
  ValueId feed = no_value;
  ValueId next = no_value;
};

class Program {
 public:
  /// Adds a feed and returns its value.
  ValueId feed(std::string name, const TensorType& type);
  /// Returns a value that stands for a variable, or for its part from the element `first` on.
  ValueId read(VariableId variable, const Shape& shape, int64_t first = 0,
               DType dtype = DType::f32);

  /// Appends a node and returns its outputs.
  ValueIds apply_all(OpPtr op, const ValueIds& inputs);

  /// Appends a node and returns its first output.
  ValueId apply(OpPtr op, const ValueIds& inputs) { return apply_all(std::move(op), inputs)[0]; }

  // A rewrite takes the nodes out, and appends them again among nodes of its own. Values keep their
  // numbers, and nothing checks their types.
  std::vector<Node> take_nodes();
  void append(Node node);
  ValueId add_value(Value value);
  Value& value(ValueId id) { return values_.at(id); }

  /// `value` must be a node's output. Each value and each part of a variable is used at most once.
  void contribute(VariableId variable, ValueId value, int64_t first = 0, ValueId start = no_value);

  /// The values given to these two must not be variables.
  void output(std::string name, ValueId value);
  void carry(ValueId feed, ValueId next);

  /// Names the layer that the following nodes belong to.
  void begin_layer(std::string layer) { layer_ = std::move(layer); }
  void begin_backward() { is_backward_ = true; }

  const std::vector<Feed>& feeds() const { return feeds_; }
  const std::vector<Value>& values() const { return values_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Contribution>& contributions() const { return contributions_; }
  /// All values that lie in the buffer of sums: the contributions, and likewise their starts.
  std::vector<Contribution> written_to_sums() const;
  const std::vector<Output>& outputs() const { return outputs_; }
  const std::vector<Carry>& carries() const { return carries_; }
  /// The values of the outputs and the carries, which must last until the program ends.
  ValueIds results() const;
  /// Returns null if there is no such output.
  const TensorType* output_type(std::string_view name) const;
  /// Returns no_value if there is no such feed.
  ValueId find_feed(std::string_view name) const;
  bool reads(std::string_view feed) const { return find_feed(feed) != no_value; }
  const TensorType& type(ValueId value) const { return values_.at(value).type; }
  /// Returns the node that computes a value, or null for a feed or a variable.
  const Node* producer(ValueId value) const;
  bool runs_on_host(const Node& node) const;

 private:
  TensorTypes output_types(const Op& op, const ValueIds& inputs) const;

  std::vector<Feed> feeds_;
  std::vector<Value> values_;
  std::vector<Node> nodes_;
  std::vector<Contribution> contributions_;
  std::vector<Output> outputs_;
  std::vector<Carry> carries_;
  std::string layer_;
  bool is_backward_ = false;
};

}  // namespace convoy
