// Cross-entropy over an output layer that is computed a tile of classes at a time.
#include "convoy/kernels/softmax_tiles.h"

#include <algorithm>
#include <map>

#include "convoy/ops/losses.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/reduce.h"
#include "cross_entropy.h"
#include "fusion.h"
#include "gradient_op.h"

namespace convoy::ops {
namespace {

using kernels::TileSummary;

constexpr int64_t summary_floats = sizeof(TileSummary) / sizeof(float);

class JoinTiles : public Op {
 public:
  std::string name() const override { return "join_tiles"; }
  TensorTypes output_types(const TensorTypes& inputs) const override {
    return concat()->output_types(inputs);
  }
  void lower(Lowering& at) const override { concat()->lower(at); }
  void differentiate(Backward& backward) const override { concat()->differentiate(backward); }
};

struct TilePlace {
  int64_t first;
  int64_t classes;  ///< The number of classes in all tiles together.
  float smoothing;

  /// Both ops have the logits and the labels first.
  kernels::SoftmaxTile tile(const Lowering& at, size_t weights) const {
    return {{at.input<int32_t>(1), at.optional_input(weights), smoothing, classes},
            first,
            at.input_type(0).columns(),
            logits_of(at)};
  }
};

/// (logits, labels, summaries, their gradients, optional weights) -> dlogits.
OpPtr summarise_gradient(const TensorType& logits, const TilePlace& place) {
  const auto lower = [=](Lowering& at) {
    at.map(kernels::SoftmaxTileGradient{place.tile(at, 4), at.input<TileSummary>(2),
                                        at.input<TileSummary>(3), dlogits_of(at)},
           logits.rows(), logits.columns());
  };
  return gradient_op("softmax_tile_gradient", {logits}, softmax_gradient_traits(), lower);
}

/// (a tile's logits, labels, optional weights) -> summaries[row, summary_floats].
class Summarise : public Op {
 public:
  explicit Summarise(const TilePlace& place) : place_(place) {}
  std::string name() const override { return "softmax_tile"; }
  Attributes attributes() const override {
    return {{"first_class", place_.first}, {"label_smoothing", place_.smoothing}};
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {{{inputs[0].rows(), summary_floats}}};
  }

  OpTraits traits() const override { return softmax_loss_traits(); }

  void lower(Lowering& at) const override {
    const TensorType& logits = at.input_type(0);
    reduce(at, kernels::SummariseTile{place_.tile(at, 2), at.output<TileSummary>()},
           {logits.rows(), logits.columns()}, softmax_work);
  }

  void differentiate(Backward& backward) const override {
    // Keeping each tile's logits would be keeping them all.
    const Node source = *backward.program().producer(backward.input(0));
    ValueIds inputs{backward.program().apply(source.op, source.inputs), backward.input(1),
                    backward.output(), backward.gradient()};
    if (backward.input_count() > 2) inputs.push_back(backward.input(2));
    backward.give(0, summarise_gradient(backward.input_type(0), place_), inputs);
  }

 private:
  TilePlace place_;
};

/// (summaries, labels, log totals, masses, dloss) -> the summaries' gradients.
OpPtr merge_gradient(const TensorType& summaries) {
  const auto lower = [=](Lowering& at) {
    const int64_t tiles = summaries.columns() / summary_floats;
    at.map(kernels::MergeTilesGradient{at.input<int32_t>(1), at.input<TileSummary>(0), tiles,
                                       at.input(2), at.input(3), at.input(4),
                                       at.output<TileSummary>()},
           summaries.rows(), tiles);
  };
  return gradient_op("merge_tiles_gradient", {summaries}, {}, lower);
}

/// (all tiles' summaries side by side, labels, optional weights) -> cross_entropy()'s outputs.
class Merge : public Op {
 public:
  std::string name() const override { return "merge_tiles"; }
  TensorTypes output_types(const TensorTypes& inputs) const override {
    return cross_entropy()->output_types(inputs);
  }

  void lower(Lowering& at) const override {
    const int64_t tiles = at.input_type(0).columns() / summary_floats;
    at.map(kernels::MergeTiles{{.labels = at.input<int32_t>(1), .weights = at.optional_input(2)},
                               at.input<TileSummary>(0),
                               tiles,
                               row_scores(at)},
           1, at.input_type(0).rows(), tiles);
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, merge_gradient(backward.input_type(0)),
                  {backward.input(0), backward.input(1), backward.output(1), backward.output(5),
                   backward.gradient()});
  }
};

bool reads_tiles(const Program& program, const Node& node) {
  if (!cross_entropy_smoothing(*node.op)) return false;
  const Node* source = program.producer(node.inputs[0]);
  return source != nullptr && is_tile_join(*source->op);
}

/// `loss` is a copy of one of the program's nodes.
void fuse_loss_with_tiles(Program& program, const Node& loss) {
  const ValueId logits = loss.inputs[0];
  const bool keeps_logits = count_readers(program)[logits] > 1;
  std::map<ValueId, TilePlace> places;
  TilePlace place{0, program.type(logits).columns(), *cross_entropy_smoothing(*loss.op)};
  for (const ValueId tile : program.producer(logits)->inputs) {
    places[tile] = place;
    place.first += program.type(tile).columns();
  }

  ValueIds summaries;
  for (Node& node : program.take_nodes()) {
    const ValueId result = node.outputs[0];
    program.begin_layer(node.layer);
    if (node.op == loss.op && node.outputs == loss.outputs) {
      node.inputs[0] = program.apply(concat(), summaries);
      node.op = std::make_shared<Merge>();
    }
    if (result != logits || keeps_logits) program.append(std::move(node));
    if (!places.contains(result)) continue;
    ValueIds inputs = loss.inputs;
    inputs[0] = result;
    summaries.push_back(program.apply(std::make_shared<Summarise>(places[result]), inputs));
  }
}

}  // namespace

OpPtr join_tiles() {
  return std::make_shared<JoinTiles>();
}

bool is_tile_join(const Op& op) {
  return dynamic_cast<const JoinTiles*>(&op) != nullptr;
}

void fuse_softmax_tiles(Program& program) {
  // Mixed samples have a loss for each of their two labels.
  std::vector<Node> losses = program.nodes();
  std::erase_if(losses, [&](const Node& node) { return !reads_tiles(program, node); });
  for (const Node& loss : losses) fuse_loss_with_tiles(program, loss);
}

}  // namespace convoy::ops
