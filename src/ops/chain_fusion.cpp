// Fusion of elementwise nodes into chains, each of which is one run of kernels::Formula.
//
// A chain rounds each value that had a 16-bit type as its own node would have, so fusion changes no
// bit. It takes three steps:
//   1. A dense layer's bias becomes a node of its own.
//   2. The backward pass repeats cheap forward nodes, where that leaves less to keep.
//   3. Neighbouring nodes are joined, as far as the kernel's limits allow.
#include <map>
#include <numeric>

#include "convoy/base/lists.h"
#include "convoy/base/text.h"
#include "convoy/ops/elementwise.h"
#include "formula.h"
#include "fusion.h"

namespace convoy::ops {
namespace {

/// A chain runs in one place, so its nodes move. Moving keeps tensors alive for longer, and so it
/// is limited to so many nodes.
constexpr size_t chain_reach = 16;
/// The most forward nodes in a row that the backward pass repeats.
constexpr int most_repeated_nodes = 3;

/// Casts of variables stay apart, since later rewrites replace them with 16-bit copies.
bool can_join_chain(const Program& program, const Node& node) {
  if (dynamic_cast<const ElementwiseOp*>(node.op.get()) == nullptr) return false;
  const Value& first = program.values()[node.inputs[0]];
  const bool is_cast = node.inputs.size() == 1 && first.type != program.type(node.outputs[0]);
  return !is_cast || first.source != Value::Source::variable;
}

/// Who reads each value of a program, as it is now.
class Readers {
 public:
  explicit Readers(const Program& program)
      : nodes_(program.values().size()), counts_(count_readers(program)) {
    for (size_t index = 0; index < program.nodes().size(); ++index) {
      for (const ValueId input : program.nodes()[index].inputs) nodes_[input].push_back(index);
    }
  }

  const std::vector<size_t>& of(ValueId value) const { return nodes_[value]; }
  /// Whether it is a result or a contribution.
  bool outlives_program(ValueId value) const { return counts_[value] > std::ssize(nodes_[value]); }

 private:
  std::vector<std::vector<size_t>> nodes_;
  std::vector<int> counts_;
};

/// Whether `reader` could be in one chain with the node that computes `value`.
bool can_follow_in_chain(const Program& program, const Node& reader, ValueId value) {
  return can_join_chain(program, reader) &&
         program.type(reader.outputs[0]).shape == program.type(value).shape;
}

void split_dense_biases(Program& program) {
  for (Node& node : program.take_nodes()) {
    if (node.op->name() != dense()->name() || node.inputs.size() < 3) {
      program.append(std::move(node));
      continue;
    }
    const ValueId product = program.add_value({program.type(node.outputs[0])});
    program.append({node.op, {node.inputs[0], node.inputs[1]}, {product}, node.layer});
    program.append({add_bias(), {product, node.inputs[2]}, node.outputs, node.layer});
  }
}

/// A custom layer may have the same name, but is no ElementwiseOp.
bool is_lone_bias(const Program& program, const Node& node) {
  return node.op->name() == add_bias()->name() && can_join_chain(program, node);
}

/// Undoes split_dense_biases() where no chain took the bias.
void rejoin_dense_biases(Program& program) {
  const std::vector<int> readers = count_readers(program);
  std::vector<Node> nodes = program.take_nodes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    Node& node = nodes[i];
    if (node.op->name() == dense()->name() && i + 1 < nodes.size() &&
        is_lone_bias(program, nodes[i + 1]) && nodes[i + 1].inputs[0] == node.outputs[0] &&
        readers[node.outputs[0]] == 1) {
      node.inputs.push_back(nodes[i + 1].inputs[1]);
      node.outputs = nodes[++i].outputs;
    }
    program.append(std::move(node));
  }
}

/// Gives each backward node its own copies of the cheap forward nodes that it reads, which then
/// fuse with it.
class CheapRepeater {
 public:
  explicit CheapRepeater(Program& program)
      : program_(program), readers_(program), depths_(program.values().size()) {}

  void run() {
    for (const Node& node : program_.nodes()) {
      if (!node.is_backward) continue;
      for (const ValueId input : node.inputs) note_need(input, node, 1);
    }
    for (auto node = program_.nodes().rbegin(); node != program_.nodes().rend(); ++node) {
      if (node->is_backward || !is_worth_repeating(*node)) continue;
      repeated_.emplace(node->outputs[0], *node);
      for (const ValueId input : node->inputs) {
        note_need(input, *node, depths_[node->outputs[0]] + 1);
      }
    }
    for (Node& node : program_.take_nodes()) append_with_repeats(std::move(node));
  }

 private:
  void note_need(ValueId value, const Node& reader, int depth) {
    const bool must_be_kept = !can_follow_in_chain(program_, reader, value);
    depths_[value] = std::max(depths_[value], must_be_kept ? most_repeated_nodes + 1 : depth);
  }

  /// It is if its inputs are kept anyway. It is also if one input can be kept in its output's
  /// place, and the forward pass then need not write that output at all.
  bool is_worth_repeating(const Node& node) const {
    const ValueId y = node.outputs[0];
    if (depths_[y] == 0 || depths_[y] > most_repeated_nodes || !can_join_chain(program_, node) ||
        readers_.outlives_program(y)) {
      return false;
    }
    const ValueIds dropped = filtered(node.inputs, [&](ValueId x) {
      return depths_[x] == 0 && program_.values()[x].source != Value::Source::variable &&
             program_.type(x).elements() == program_.type(y).elements();
    });
    if (dropped.empty()) return true;
    return dropped.size() == 1 && program_.type(dropped[0]).bytes() <= program_.type(y).bytes() &&
           std::ranges::all_of(readers_.of(y), [&](size_t reader) {
             return can_follow_in_chain(program_, program_.nodes()[reader], y);
           });
  }

  void append_with_repeats(Node node) {
    for (ValueId& input : node.inputs) {
      if (!node.is_backward || !repeated_.contains(input)) continue;
      const Node& original = repeated_.at(input);
      input = program_.add_value({program_.type(input)});
      append_with_repeats({original.op, original.inputs, {input}, node.layer, true});
    }
    program_.append(std::move(node));
  }

  Program& program_;
  Readers readers_;
  /// For each value: 0 if the backward pass does not need it, and otherwise how many nodes in a row
  /// it would repeat if this one's were among them.
  std::vector<int> depths_;
  std::map<ValueId, Node> repeated_;  // by their outputs
};

class FusedChain : public Op {
 public:
  FusedChain(std::string name, Terms terms, TensorTypes outputs, std::vector<size_t> overwrites)
      : name_(std::move(name)),
        terms_(std::move(terms)),
        outputs_(std::move(outputs)),
        overwrites_(std::move(overwrites)) {}

  std::string name() const override { return name_; }
  Attributes attributes() const override { return {{"formula", format_terms(terms_)}}; }
  TensorTypes output_types(const TensorTypes& /*inputs*/) const override { return outputs_; }
  OpTraits traits() const override { return {.overwrites = overwrites_}; }
  void lower(Lowering& at) const override { emit_terms(at, terms_); }

 private:
  std::string name_;
  Terms terms_;
  TensorTypes outputs_;
  std::vector<size_t> overwrites_;
};

/// What a reader sees of a term that was stored as `type`.
Term stored_term(const Term& term, DType type) {
  if (!is_half(type)) return term;
  return call(type == DType::bf16 ? Opcode::round_bf16 : Opcode::round_fp16, term);
}

/// Every node starts as a chain of its own. A chain is known by its place, which is the index of
/// the node in whose stead it runs.
class ChainJoiner {
 public:
  explicit ChainJoiner(Program& program)
      : program_(program), readers_(program), places_(program.nodes().size()) {
    std::iota(places_.begin(), places_.end(), 0);
    for (const size_t place : places_) chains_.push_back({place});
  }

  void run() {
    for (size_t index = 0; index < places_.size(); ++index) {
      if (can_join_chain(program_, node_at(index))) join_neighbours(index);
    }
    std::vector<Node> nodes;
    for (const Members& chain : chains_) {
      if (chain.size() == 1) nodes.push_back(node_at(chain[0]));
      if (chain.size() > 1) nodes.push_back(node_of(chain).value());
    }
    program_.take_nodes();
    for (Node& node : nodes) program_.append(std::move(node));
  }

 private:
  using Members = std::vector<size_t>;  ///< Nodes, in their order.

  const Node& node_at(size_t index) const { return program_.nodes()[index]; }
  const Shape& shape_at(size_t index) const {
    return program_.type(node_at(index).outputs[0]).shape;
  }

  std::optional<size_t> place_of_producer(ValueId value) const {
    if (program_.producer(value) == nullptr) return std::nullopt;
    return places_[program_.values()[value].index];
  }

  /// Its neighbours are those that compute its inputs, and the node before it, if they share one.
  void join_neighbours(size_t index) {
    for (const ValueId input : node_at(index).inputs) {
      if (const auto place = place_of_producer(input)) try_to_join(*place, places_[index]);
    }
    if (index == 0) return;
    const auto is_shared = [&](ValueId input) {
      const auto is_before = [&](size_t reader) { return places_[reader] == places_[index - 1]; };
      return program_.type(input).shape == shape_at(index) &&
             std::ranges::any_of(readers_.of(input), is_before);
    };
    for (const size_t member : Members(chains_[places_[index]])) {
      if (std::ranges::any_of(node_at(member).inputs, is_shared)) {
        return try_to_join(places_[index - 1], places_[index]);
      }
    }
  }

  void try_to_join(size_t one, size_t other) {
    const size_t early = std::min(one, other);
    const size_t late = std::max(one, other);
    if (early == late || late - early > chain_reach || shape_at(early) != shape_at(late) ||
        node_at(early).is_backward != node_at(late).is_backward ||
        !can_join_chain(program_, node_at(early)) || !can_join_chain(program_, node_at(late))) {
      return;
    }
    const bool waits = can_wait(early, late);
    if (!waits && !can_hurry(late, early)) return;
    Members members = chains_[early];
    append(members, chains_[late]);
    std::ranges::sort(members);
    if (!node_of(members)) return;
    const size_t place = waits ? late : early;
    for (const size_t member : members) places_[member] = place;
    chains_[waits ? early : late].clear();
    chains_[place] = std::move(members);
  }

  /// Whether nothing before `place` reads what the chain computes.
  bool can_wait(size_t chain, size_t place) const {
    return std::ranges::all_of(chains_[chain], [&](size_t member) {
      return std::ranges::all_of(readers_.of(node_at(member).outputs[0]), [&](size_t reader) {
        return places_[reader] == chain || places_[reader] >= place;
      });
    });
  }

  /// Whether nothing after `place` computes what the chain reads.
  bool can_hurry(size_t chain, size_t place) const {
    return std::ranges::all_of(chains_[chain], [&](size_t member) {
      return std::ranges::all_of(node_at(member).inputs, [&](ValueId input) {
        const size_t source = place_of_producer(input).value_or(0);
        return source == chain || source <= place;
      });
    });
  }

  bool is_output(ValueId value, const Members& members) const {
    const auto is_member = [&](size_t reader) { return is_among(reader, members); };
    return readers_.outlives_program(value) || readers_.of(value).empty() ||
           !std::ranges::all_of(readers_.of(value), is_member);
  }

  /// Returns nothing if one kernel cannot compute them.
  std::optional<Node> node_of(const Members& members) const {
    Node fused{.layer = node_at(members[0]).layer, .is_backward = node_at(members[0]).is_backward};
    std::map<ValueId, Term> known;
    const auto term_of = [&](ValueId value) {
      if (known.emplace(value, Term::input(fused.inputs.size())).second) {
        fused.inputs.push_back(value);
      }
      return known.at(value);
    };
    Terms terms;
    for (const size_t member : members) {
      const Node& node = node_at(member);
      const ValueId y = node.outputs[0];
      const Term term = substitute(dynamic_cast<const ElementwiseOp&>(*node.op).term(),
                                   transformed(node.inputs, term_of));
      known.emplace(y, stored_term(term, program_.type(y).dtype));
      if (!is_output(y, members)) continue;
      // The last result comes first, since only that one may overwrite an input.
      fused.outputs.insert(fused.outputs.begin(), y);
      terms.insert(terms.begin(), term);
    }
    if (!compile(terms, fused.inputs.size()) ||
        !can_broadcast(types_of(fused.inputs), shape_at(members[0]))) {
      return std::nullopt;
    }
    fused.op = std::make_shared<FusedChain>(name_of(members), terms, types_of(fused.outputs),
                                            find_whole_inputs(fused));
    return fused;
  }

  TensorTypes types_of(const ValueIds& values) const {
    return transformed(values, [&](ValueId value) { return program_.type(value); });
  }

  /// As in "add_bias+gelu".
  std::string name_of(const Members& members) const {
    std::vector<std::string> names;
    for (const size_t member : members) {
      const std::string name = node_at(member).op->name();
      if (!is_among(name, names)) names.push_back(name);
    }
    return join(names, "+");
  }

  /// A broadcast input must not be overwritten, though in a wider type it can have the output's
  /// size.
  std::vector<size_t> find_whole_inputs(const Node& node) const {
    std::vector<size_t> positions;
    const int64_t elements = program_.type(node.outputs[0]).elements();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (program_.type(node.inputs[i]).elements() == elements) positions.push_back(i);
    }
    return positions;
  }

  Program& program_;
  Readers readers_;
  std::vector<size_t> places_;   // for each node, its chain's
  std::vector<Members> chains_;  // by place
};

}  // namespace

void fuse_elementwise(Program& program) {
  split_dense_biases(program);
  CheapRepeater(program).run();
  ChainJoiner(program).run();
  rejoin_dense_biases(program);
}

}  // namespace convoy::ops
