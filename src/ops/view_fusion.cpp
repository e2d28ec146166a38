// Composes chains of views. A view is only noted where it stands, and is stored once something
// needs it as a dense tensor.
#include <map>

#include "fusion.h"
#include "matmul.h"
#include "view_op.h"

namespace convoy::ops {
namespace {

const ViewOp* as_view(const Node& node) {
  return dynamic_cast<const ViewOp*>(node.op.get());
}

/// For each value, whether it is stored even if it is a view. It is where an op needs it dense, and
/// where the views that read it would together copy more than it holds.
std::vector<bool> find_stored_views(const Program& program) {
  std::vector<bool> is_stored(program.values().size());
  std::vector<int64_t> viewed(is_stored.size());
  for (const Node& node : program.nodes()) {
    if (is_matmul(*node.op)) continue;
    if (as_view(node) == nullptr) {
      for (const ValueId input : node.inputs) is_stored[input] = true;
      continue;
    }
    const ValueId x = node.inputs[0];
    const int64_t elements = program.type(x).elements();
    viewed[x] += std::min(program.type(node.outputs[0]).elements(), elements);
    if (viewed[x] > elements) is_stored[x] = true;
  }
  return is_stored;
}

class ViewFuser {
 public:
  explicit ViewFuser(Program& program)
      : program_(program),
        readers_(count_readers(program)),
        is_stored_(find_stored_views(program)),
        leaves_program_(readers_.size()) {
    for (const ValueId result : program.results()) leaves_program_[result] = true;
    for (const Contribution& part : program.contributions()) leaves_program_[part.value] = true;
  }

  void run() {
    for (Node& node : program_.take_nodes()) {
      if (as_view(node) != nullptr) {
        add_view(std::move(node));
      } else if (is_matmul(*node.op)) {
        add_matmul(std::move(node));
      } else {
        for (ValueId& input : node.inputs) input = stored(input, node);
        nodes_.push_back(std::move(node));
      }
    }
    for (Node& node : nodes_) program_.append(std::move(node));
  }

 private:
  /// Views that start at a stored value.
  struct Chain {
    ValueId base;
    StridedView view;
    bool is_only_reader;  ///< Nothing else reads the base, or a value along the way.
    Node last;
  };

  struct PlacedProduct {
    size_t node;
    StridedMatmul product;
  };

  void add_view(Node node) {
    const ValueId x = node.inputs[0];
    const ValueId y = node.outputs[0];
    const Shape& shape = program_.type(x).shape;
    const auto before = chains_.find(x);
    const auto longer =
        before != chains_.end() ? as_view(node)->view_of(before->second.view, shape) : std::nullopt;
    if (longer) {
      chains_[y] = {before->second.base, *longer, before->second.is_only_reader && readers_[x] == 1,
                    node};
    } else {
      const ValueId base = node.inputs[0] = stored(x, node);
      chains_[y] = {base, as_view(node)->view_of(StridedView::dense(shape), shape).value(),
                    base == x && readers_[x] == 1, node};
    }
    if (is_stored_[y] || leaves_program_[y]) stored(y, node);
  }

  void add_matmul(Node node) {
    StridedMatmul product = product_of(program_, node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      ValueId& input = node.inputs[i];
      const auto chain = chains_.find(input);
      if (chain != chains_.end() && product.move_to(i, chain->second.view)) {
        input = chain->second.base;
        node.op = product.op(program_.type(node.outputs[0]));
      } else {
        input = stored(input, node);
      }
    }
    products_.emplace(node.outputs[0], PlacedProduct{nodes_.size(), std::move(product)});
    nodes_.push_back(std::move(node));
  }

  /// Returns the dense tensor that holds the value, and computes it before `reader` if need be.
  ValueId stored(ValueId value, const Node& reader) {
    if (const auto found = chains_.extract(value)) store(found.mapped(), reader.is_backward);
    const auto twin = twins_.find(value);
    return twin != twins_.end() ? twin->second : value;
  }

  void store(const Chain& chain, bool is_backward) {
    const ValueId y = chain.last.outputs[0];
    const TensorType& type = program_.type(y);
    const TensorType& base = program_.type(chain.base);
    const bool is_reshape = chain.view.is_contiguous() && type.elements() == base.elements();
    if (is_reshape && type == base && !leaves_program_[y]) {
      twins_[y] = chain.base;
      return;
    }
    if (is_written_by_product(chain)) return;
    OpPtr op = chain.last.op;
    if (is_reshape) {
      op = reshape(type.shape);
    } else if (chain.last.inputs[0] != chain.base || chain.view.is_contiguous()) {
      op = as_strided(chain.view, type.shape);
    }
    nodes_.push_back({op, {chain.base}, {y}, chain.last.layer, is_backward});
  }

  /// Lets the product that makes the chain's base write the chain's result instead, if it can.
  bool is_written_by_product(const Chain& chain) {
    const auto found = products_.find(chain.base);
    const ValueId y = chain.last.outputs[0];
    // Where a view waited to be stored, an earlier reader may have gone through it to the base.
    const bool has_waited = !is_stored_[y] && !leaves_program_[y];
    if (found == products_.end() || !chain.is_only_reader || (has_waited && readers_[y] > 1))
      return false;
    auto& [index, product] = found->second;
    const auto places = chain.view.inverted(program_.type(chain.base).shape);
    if (!places || !product.move_to(StridedMatmul::result_operand, *places)) return false;
    nodes_[index].outputs = chain.last.outputs;
    nodes_[index].op = product.op(program_.type(y));
    return true;
  }

  Program& program_;
  std::vector<int> readers_;
  std::vector<bool> is_stored_;
  std::vector<bool> leaves_program_;
  std::vector<Node> nodes_;
  std::map<ValueId, Chain> chains_;   // of the views that are not stored so far
  std::map<ValueId, ValueId> twins_;  // for views that change nothing, their bases
  std::map<ValueId, PlacedProduct> products_;
};

}  // namespace

void fuse_views(Program& program) {
  ViewFuser(program).run();
}

}  // namespace convoy::ops
