// An ONNX model as plain structs. Only the plug-in that writes it sees protobuf.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "convoy/base/shape.h"

namespace convoy::onnx {

/// The version of ONNX's operators in which models are written, and the IR version that goes with
/// it. ONNX Runtime runs both from 1.13 on.
constexpr int64_t opset = 17;
constexpr int64_t ir_version = 8;

/// The numbers are those of TensorProto.DataType.
enum class Type { f32 = 1, i32 = 6, i64 = 7, boolean = 9, f16 = 10 };

using Names = std::vector<std::string>;
using Integers = std::vector<int64_t>;

struct Graph;

struct Attribute {
  std::string name;
  std::variant<int64_t, float, std::string, Integers, Names, std::shared_ptr<const Graph>> value;

  bool operator==(const Attribute&) const = default;
};

using Attributes = std::vector<Attribute>;

struct Node {
  std::string op;
  Names inputs;  ///< An empty name skips an optional input.
  Names outputs;
  Attributes attributes;

  bool operator==(const Node&) const = default;
};

/// In a port's shape, this stands for any number of samples.
constexpr int64_t any_batch = -1;

/// An input or an output of a graph.
struct Port {
  std::string name;
  Type type = Type::f32;
  Shape shape;
  std::string description;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct Initializer {
  std::string name;
  Type type = Type::f32;
  Shape shape;
  /// Reads the elements. Weights are read only as they are written, one at a time.
  std::function<std::string()> read;
  bool is_weight = false;

  int64_t bytes() const {
    return element_count(shape) * (type == Type::i64 ? 8 : type == Type::f16 ? 2 : 4);
  }
};

struct Model {
  Graph graph;
  std::vector<Initializer> initializers;
  std::string description;
  std::string producer_version;
  std::vector<std::pair<std::string, std::string>> metadata;
};

}  // namespace convoy::onnx
