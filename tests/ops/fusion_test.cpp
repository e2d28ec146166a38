// Fused ops against their parts, on inputs that the op table avoids.
#include <cmath>

#include "convoy/graph/backward.h"
#include "convoy/ops/ops.h"
#include "support/catch.h"
#include "support/engine_under_test.h"
#include "support/guarded_run.h"

using namespace convoy;

namespace {

/// Batch norm, ReLU and max pooling, with the gradients of x and of the weight as outputs.
struct PooledNorm {
  static constexpr int64_t channels = 8;

  Program program;
  ValueId x = program.feed("x", {{2, 4, 4, channels}});
  ValueId weight = program.feed("x", {{channels}});
  ValueId bias = program.feed("x", {{channels}});
  ValueId dy = program.feed("x", {{2, 2, 2, channels}});
  ValueIds gradients;

  /// With `dy_type`, the gradient arrives in that type, as it does from a product.
  PooledNorm(int64_t kernel, bool is_fused, DType dy_type = DType::f32) {
    const int64_t padding = kernel / 3;
    const ValueId normalised = program.apply(ops::batch_norm(1e-5F), {x, weight, bias});
    const ValueId y =
        program.apply(ops::max_pool({{kernel, kernel}, {2, 2}, {padding, padding}, {1, 1}}),
                      {program.apply(ops::relu(), {normalised})});
    if (is_fused) ops::fuse(program);
    CHECK(program.nodes().size() == (is_fused ? 1 : 3));
    const ValueId seed = is_half(dy_type) ? program.apply(ops::scale(1), {dy}) : dy;
    gradients = differentiate(program, y, seed, {x, weight}, ops::add());
    for (const ValueId gradient : gradients) program.output(std::to_string(gradient), gradient);
    if (!is_half(dy_type)) return;
    for (Node& node : program.take_nodes()) {
      if (node.outputs[0] == seed) node.op = ops::cast(dy_type);
      program.append(std::move(node));
    }
    program.value(seed).type.dtype = dy_type;
    ops::mix_precision(program, dy_type);
  }

  std::vector<float> gradient(size_t i, float mean, const std::vector<float>& weights) const {
    const auto waves = [&](ValueId value, float middle) {
      std::vector<float> numbers(program.type(value).elements());
      for (size_t k = 0; k < numbers.size(); ++k)
        numbers[k] = middle + std::sin(static_cast<float>(k * k));
      return numbers;
    };
    GuardedRun run(program, engine_under_test());
    run.set(x, waves(x, mean));
    run.set(weight, weights);
    run.set(bias, std::vector(channels, 0.5F));
    run.set(dy, waves(dy, 0));
    run.run();
    return run.get(gradients[i]);
  }
};

}  // namespace

TEST_CASE("a fused pool picks the same winners under a negative weight, and under one of zero") {
  const std::vector<float> weights{0, 1, -1, 0, 0.5, -2, 0, 3};
  for (const int64_t kernel : {2, 3}) {
    for (const size_t i : {0, 1}) {
      CHECK(relative_error(PooledNorm(kernel, true).gradient(i, 0, weights),
                           PooledNorm(kernel, false).gradient(i, 0, weights)) < 2e-6);
    }
  }
}

TEST_CASE("a gradient in 16 bits does not make a fused norm round an x with a large mean") {
  const std::vector weights(PooledNorm::channels, 1.0F);
  for (const int64_t kernel : {2, 3}) {
    CHECK(relative_error(PooledNorm(kernel, true, DType::bf16).gradient(0, 300, weights),
                         PooledNorm(kernel, true).gradient(0, 300, weights)) < 0x1p-7);
  }
}
