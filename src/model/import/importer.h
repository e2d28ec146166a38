// One pass through a flat graph, which appends its nodes to a program.
#pragma once

#include "memory.h"
#include "module_state.h"

namespace convoy::aten {

/// A node that could not be imported.
class NodeError : public InputError {
 public:
  NodeError(const pt2::Node& node, const std::string& cause)
      : InputError("{}: {}", describe(node), cause),
        unsupported{node.op, node.module, node.source, cause} {}

  UnsupportedOp unsupported;
};

class Importer {
 public:
  /// `graph` is made from `program`. `is_derived` says that it stands for the evaluation graph.
  Importer(Builder& builder, const pt2::ArchivePtr& archive, const pt2::Program& program,
           const FlatGraph& graph, const PassSetting& setting, bool is_derived);

  /// If set, a node that fails is listed here, and the pass goes on with placeholders of the
  /// recorded shapes. Else it throws NodeError.
  std::vector<UnsupportedOp>* failures = nullptr;

  std::vector<NamedTensor> run(const Tensors& inputs);

 private:
  friend class Call;

  /// See Call::derived().
  struct Derivation {
    std::string op;
    Tensors constants;
    std::optional<Tensor> result;
  };

  void define_inputs(const Tensors& inputs);
  void import_step(const Step& step);
  void apply_row(const Step& step);
  void define_placeholders(const Step& step);
  /// Holds a result to the type that the exporter has recorded.
  Tensor checked(const Tensor& result, const std::string& name) const;
  void enter_module(const pt2::Node& node);
  void end_layer();
  void keep_writes();
  std::vector<NamedTensor> finish(size_t first_node);

  Builder& builder_;
  const pt2::Program& program_;
  const FlatGraph& graph_;
  const PassSetting& setting_;
  bool is_derived_;
  std::set<std::string> written_;
  ModuleState state_;
  Memory memory_;
  std::vector<Derivation> derivations_;
  std::optional<int64_t> batch_size_;
  bool has_example_sizes_ = true;
  size_t draws_ = 0;  ///< The stored draws that have been taken.
  /// Values whose placeholders are of no use, since their sizes depend on the data.
  std::set<std::string> lost_;
  const pt2::Node* layer_ = nullptr;  ///< The first node of the layer that is being built.
  size_t layer_start_ = 0;
  std::map<std::string, int64_t> layer_counts_;  ///< How many layers each module has given.
  int64_t* layer_count_ = nullptr;               ///< That of this layer's module.
};

}  // namespace convoy::aten
