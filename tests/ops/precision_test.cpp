// Ops that widen and round by themselves must give the bits of separate casts.
#include <algorithm>
#include <cmath>

#include "convoy/base/text.h"
#include "convoy/graph/backward.h"
#include "convoy/ops/losses.h"
#include "convoy/ops/ops.h"
#include "support/catch.h"
#include "support/engine_under_test.h"
#include "support/guarded_run.h"

using namespace convoy;

namespace {

/// Hides an op's own conversions from mix_precision(), which then adds casts around it.
class WithCasts : public Op {
 public:
  explicit WithCasts(OpPtr op) : op_(std::move(op)) {}
  std::string name() const override { return op_->name(); }
  TensorTypes output_types(const TensorTypes& in) const override { return op_->output_types(in); }
  void lower(Lowering& at) const override { op_->lower(at); }

  OpTraits traits() const override {
    OpTraits traits = op_->traits();
    traits.widens_inputs.clear();
    traits.rounds_output = false;
    return traits;
  }

 private:
  OpPtr op_;
};

/// A norm of an fp32 stream, an output layer in so many tiles, and the loss, with all gradients.
struct NormedHead {
  static constexpr int64_t rows = 6;
  static constexpr int64_t channels = 40;

  NormedHead(const OpPtr& norm, int64_t tile_size, int tiles) {
    const ValueId x = program.apply(norm, {input({rows, channels}), input({channels})});
    ValueIds logits;
    for (int i = 0; i < tiles; ++i) {
      logits.push_back(program.apply(ops::dense(), {x, input({tile_size, channels})}));
    }
    const ValueId all = tiles > 1 ? program.apply(ops::join_tiles(), logits) : logits[0];
    const ValueId loss = program.apply_all(ops::cross_entropy(), {all, labels})[0];
    ops::fuse_softmax_tiles(program);
    program.output("loss", loss);
    const ValueId seed = program.apply(ops::fill({rows, 1}, 1), {});
    for (const ValueId gradient : differentiate(program, loss, seed, inputs, ops::add())) {
      program.output(fmt::format("gradient {}", gradient), gradient);
    }
  }

  ValueId input(const Shape& shape) { return inputs.emplace_back(program.feed("x", {shape})); }

  int64_t count(const std::string& op) const {
    return std::ranges::count(program.nodes(), op,
                              [](const Node& node) { return node.op->name(); });
  }

  std::vector<float> results() const {
    GuardedRun run(program, engine_under_test());
    for (const ValueId id : inputs) {
      std::vector<float> numbers(program.type(id).elements());
      for (size_t i = 0; i < numbers.size(); ++i)
        numbers[i] = std::sin(static_cast<float>(i * i + id));
      run.set(id, numbers);
    }
    run.set(labels, std::vector<int32_t>{3, 0, -1, 20, 7, 7});
    run.run();
    CHECK(run.guards_intact());
    std::vector<float> all;
    for (const Output& output : program.outputs()) append(all, run.get(output.value));
    return all;
  }

  Program program;
  ValueIds inputs;
  ValueId labels = program.feed("labels", {{rows}, DType::i32});
};

}  // namespace

TEST_CASE("a norm and a loss beside products need no casts, and give their bits") {
  const DType type = GENERATE(DType::bf16, DType::f16);
  const int64_t tile_size = GENERATE(21, 64);
  const int tiles = GENERATE(1, 2);
  NormedHead fused(tiles == 1 ? ops::layer_norm(1e-5F) : ops::rms_norm(1e-5F), tile_size, tiles);
  NormedHead plain = fused;
  for (Node& node : plain.program.take_nodes()) {
    node.op = std::make_shared<WithCasts>(node.op);
    plain.program.append(std::move(node));
  }
  ops::mix_precision(fused.program, type);
  ops::mix_precision(plain.program, type);
  CHECK(fused.count("widen") == 0);
  CHECK(fused.count("round") == tiles);  // of the weights
  CHECK(plain.count("widen") == 2 + 2 * tiles);
  CHECK(same_bits(fused.results(), plain.results()));
}

TEST_CASE("a norm keeps fp32 for a reader that is no product") {
  Program program;
  const ValueId y =
      program.apply(ops::rms_norm(1e-5F), {program.feed("x", {{2, 8}}), program.feed("w", {{8}})});
  program.output("a", program.apply(ops::dense(), {y, program.feed("head", {{3, 8}})}));
  program.output("b", program.apply(ops::relu(), {y}));
  ops::mix_precision(program, DType::bf16);
  CHECK(program.type(y).dtype == DType::f32);
}
