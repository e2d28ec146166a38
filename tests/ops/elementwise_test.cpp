// Elementwise ops where the op table does not reach, and their fusion on random programs.
#include "convoy/ops/elementwise.h"

#include <cmath>
#include <random>
#include <set>

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/plan/program_plan.h"
#include "support/catch.h"
#include "support/engine_under_test.h"
#include "support/guarded_run.h"

using namespace convoy;

namespace {

/// Returns y, and then the gradient of each input where y's own is 1.
std::vector<std::vector<float>> values_and_slopes(const OpPtr& op,
                                                  const std::vector<std::vector<float>>& inputs) {
  Program program;
  const Shape shape{std::ssize(inputs[0])};
  const ValueIds feeds =
      transformed(inputs, [&](const auto&) { return program.feed("x", {shape}); });
  ValueIds results{program.apply(op, feeds)};
  append(results, differentiate(program, results[0], program.apply(ops::fill(shape, 1), {}), feeds,
                                ops::add()));
  GuardedRun run(program, engine_under_test());
  for (size_t i = 0; i < feeds.size(); ++i) run.set(feeds[i], inputs[i]);
  run.run();
  return transformed(results, [&](ValueId id) { return run.get(id); });
}

/// Holds an op and its gradient to `exact`, whose slope comes from a central difference.
void check_accuracy(const OpPtr& op, const std::function<long double(long double)>& exact) {
  INFO(op->name());
  std::vector<float> xs;
  for (int i = -9000; i <= 9000; ++i) xs.push_back(static_cast<float>(i) / 1000);
  const auto found = values_and_slopes(op, {xs});
  long double worst_value = 0;
  long double worst_slope = 0;
  long double worst_share = 0;
  for (size_t i = 0; i < xs.size(); ++i) {
    const long double y = exact(xs[i]);
    const long double slope = (exact(xs[i] + 1e-6L) - exact(xs[i] - 1e-6L)) / 2e-6L;
    const long double error = std::abs(found[0][i] - y);
    worst_value = std::max(worst_value, error / std::max(1.0L, std::abs(y)));
    worst_slope = std::max(worst_slope, std::abs(found[1][i] - slope));
    if (y != 0) worst_share = std::max(worst_share, error / std::abs(y));
  }
  CHECK(worst_value < 4e-7);
  CHECK(worst_slope < 4e-7);
  CHECK(worst_share < 2e-5);
}

/// A random forward and backward pass of elementwise ops and dense layers.
class RandomProgram {
 public:
  RandomProgram(unsigned seed, DType storage) : random_(seed) {
    const int64_t columns = seed % 2 == 0 ? 24 : 19;
    for (const Shape& shape :
         {Shape{3, 9, columns}, {3, 9, columns}, {columns}, {3, 1, 1}, {9, columns}}) {
      values_.push_back(program.feed("x", {shape}));
    }
    const ValueIds sources = values_;
    weight_ = program.feed("w", {{columns, columns}});
    ValueId y = add_dense(values_[0]);
    for (size_t left = 3 + draw(14); left > 0; --left) y = values_.emplace_back(add_node(y));
    const ValueId dy = program.feed("dy", TensorType(program.type(y)));
    ValueIds results = differentiate(program, y, dy, sources, ops::add());
    results.insert(results.end(), {y, values_[draw(values_.size())]});
    for (const ValueId id : results) {
      if (id != no_value) program.output(std::to_string(program.outputs().size()), id);
    }
    if (is_half(storage)) ops::mix_precision(program, storage);
  }

  Program program;

 private:
  size_t draw(size_t count) { return random_() % count; }

  ValueId add_dense(ValueId x) { return program.apply(ops::dense(), {x, weight_, values_[2]}); }

  /// Each node reads `last`, or now and then the first input, so that all have the full shape.
  ValueId add_node(ValueId last) {
    static const std::vector<OpPtr> unary{ops::gelu(false),
                                          ops::gelu(true),
                                          ops::silu(),
                                          ops::relu(),
                                          ops::leaky_relu(0.2F),
                                          ops::tanh(),
                                          ops::sigmoid(),
                                          ops::sin(),
                                          ops::abs(),
                                          ops::hardswish(),
                                          ops::mish(),
                                          ops::scale(0.3F),
                                          ops::clamp(-1, 0.7F),
                                          ops::with_scalar(ops::subtract(), 0, 1)};
    static const std::vector<OpPtr> binary{ops::add(), ops::multiply(), ops::subtract(),
                                           ops::maximum(), ops::weighted_sum(0.5F, -0.7F)};
    const ValueId x = draw(6) == 0 ? values_[1] : last;
    const ValueId other = values_[draw(values_.size())];
    const size_t kind = draw(10);
    if (kind == 0) return add_dense(x);
    if (kind == 1) {
      return program.apply(ops::where(),
                           {program.apply(ops::compare(ops::Relation::less), {x, other}),
                            values_[draw(values_.size())], last});
    }
    return kind < 6 ? program.apply(unary[draw(unary.size())], {x})
                    : program.apply(binary[draw(binary.size())], {other, x});
  }

  std::mt19937 random_;
  ValueIds values_;
  ValueId weight_ = no_value;
};

/// Runs a program in the memory that the planner gives it, where nodes overwrite their inputs.
std::vector<std::vector<float>> run_as_planned(const Program& program, Engine& engine) {
  const DeviceModel& device = engine.model();
  const ProgramPlan plan = plan_program(program, device);
  std::byte* arena = engine.reserve(plan.bytes);
  const auto address = [&](int64_t offset) {
    return offset == not_placed ? nullptr : arena + offset;
  };
  const std::vector<std::byte*> addresses = transformed(plan.value_offsets, address);
  std::vector<Command> commands;
  for (size_t i = 0; i < program.nodes().size(); ++i) {
    Lowering at(program, program.nodes()[i], device, addresses, address(plan.workspace_offsets[i]));
    program.nodes()[i].op->lower(at);
    append(commands, at.commands());
  }
  const Sequence& sequence = engine.prepare(commands);
  for (const Feed& feed : program.feeds()) {
    std::vector<float> numbers(program.type(feed.value).elements());
    for (size_t k = 0; k < numbers.size(); ++k) {
      numbers[k] = std::sin(static_cast<float>(k * k + 7 * static_cast<size_t>(feed.value) + 1));
    }
    engine.upload(0, addresses[feed.value], numbers.data(), program.type(feed.value).bytes());
    engine.wait();
  }
  engine.enqueue(0, sequence);
  engine.wait();
  return transformed(program.outputs(), [&](const Output& output) {
    std::vector<float> numbers(program.type(output.value).elements());
    engine.download(0, numbers.data(), addresses[output.value], program.type(output.value).bytes());
    return numbers;
  });
}

void check_same_outputs(const Program& one, const Program& other, Engine& engine) {
  const auto expected = run_as_planned(one, engine);
  const auto found = run_as_planned(other, engine);
  for (size_t i = 0; i < expected.size(); ++i) {
    INFO("output " << i);
    CHECK(same_bits(found[i], expected[i]));
  }
}

/// Both passes of residual blocks with GELU in its two forms and with a gated unit.
Program transformer_chains(int64_t width, bool has_bias, DType storage) {
  Program program;
  const ValueId x = program.feed("x", {{2, 5, width}});
  const ValueId weight = program.feed("w", {{width, width}});
  const ValueId bias = program.feed("b", {{width}});
  const auto dense = [&](ValueId input) {
    const ValueId small = program.apply(ops::with_scalar(ops::divide(), 1, 4), {weight});
    return program.apply(ops::dense(),
                         has_bias ? ValueIds{input, small, bias} : ValueIds{input, small});
  };
  ValueId y = x;
  for (const bool by_tanh : {false, true}) {
    y = program.apply(ops::add(), {y, dense(program.apply(ops::gelu(by_tanh), {dense(y)}))});
  }
  const ValueId gate = dense(y);
  const ValueId up = dense(dense(y));
  y = dense(program.apply(ops::multiply(), {program.apply(ops::silu(), {gate}), up}));
  program.output("y", y);
  const ValueId dy = program.feed("dy", TensorType(program.type(y)));
  program.output("dx", differentiate(program, y, dy, {x}, ops::add())[0]);
  ops::mix_precision(program, storage);
  return program;
}

}  // namespace

TEST_CASE("GELU, SiLU and erf are as accurate as they say") {
  using Real = long double;
  const auto logistic = [](Real x) { return 1 / (1 + std::exp(-x)); };
  check_accuracy(ops::gelu(false), [](Real x) { return x * std::erfc(-x / std::sqrt(2.0L)) / 2; });
  check_accuracy(ops::gelu(true), [&](Real x) {
    return x * logistic(std::sqrt(8 / std::acos(-1.0L)) * (x + 0.044715L * x * x * x));
  });
  check_accuracy(ops::silu(), [&](Real x) { return x * logistic(x); });
  check_accuracy(ops::erf(), [](Real x) { return std::erf(x); });
}

TEST_CASE("activations take vast numbers, and keep NaN") {
  for (const OpPtr& op : {ops::gelu(false), ops::gelu(true), ops::silu(), ops::softplus()}) {
    INFO(op->name());
    const auto found = values_and_slopes(op, {{-1e12F, -200, 200, 1e12F, NAN}});
    CHECK(std::vector(found[0].begin(), found[0].end() - 1) ==
          std::vector<float>{0, 0, 200, 1e12F});
    CHECK(found[1][1] == Approx(0).margin(1e-30));
    CHECK(found[1][3] == 1);
    CHECK(std::isnan(found[0][4]));
  }
}

TEST_CASE("kinks and ties have PyTorch's gradients") {
  using Rows = std::vector<std::vector<float>>;
  CHECK(values_and_slopes(ops::abs(), {{-2, 0, 2}}) == Rows{{2, 0, 2}, {-1, 0, 1}});
  CHECK(values_and_slopes(ops::clamp(0, 1), {{-1, 0, 1, 2}}) == Rows{{0, 0, 1, 1}, {0, 1, 1, 0}});
  CHECK(values_and_slopes(ops::maximum(), {{0, 1, 2}, {1, 1, 1}}) ==
        Rows{{1, 1, 2}, {0, 0.5, 1}, {1, 0.5, 0}});
  CHECK(values_and_slopes(ops::pow(0), {{0, -3}}) == Rows{{1, 1}, {0, 0}});
  CHECK(values_and_slopes(ops::pow(2.5F), {{0, 1}}) == Rows{{0, 1}, {0, 2.5}});
  const auto with_nan = values_and_slopes(ops::minimum(), {{NAN, 1}, {1, NAN}});
  CHECK((std::isnan(with_nan[0][0]) && std::isnan(with_nan[0][1])));
}

TEST_CASE("stop_gradient passes its value on, and nothing back") {
  Program program;
  const ValueId x = program.feed("x", {{2}});
  const ValueId y = program.apply(ops::multiply(), {x, program.apply(ops::stop_gradient(), {x})});
  const ValueId dx =
      differentiate(program, y, program.apply(ops::fill({2}, 1), {}), {x}, ops::add())[0];
  GuardedRun run(program, engine_under_test());
  run.set(x, std::vector<float>{3, -5});
  run.run();
  CHECK(run.get(y) == std::vector<float>{9, 25});
  CHECK(run.get(dx) == std::vector<float>{3, -5});
}

TEST_CASE("elementwise ops refuse shapes and types that do not suit") {
  CHECK_THROWS_WITH(ops::add()->output_types({{{2, 3}}, {{2}}}),
                    mentions("add cannot broadcast 2x3 and 2"));
  CHECK_THROWS_WITH(ops::divide()->output_types({{{2, 1, 2, 1, 2, 1}}, {{2, 1, 2, 1, 2}}}),
                    mentions("more than 5 runs of axes"));
  CHECK_THROWS_WITH(ops::silu()->output_types({{{2}, DType::i32}}), mentions("to_float"));
}

TEST_CASE("fusing random chains changes no bit, in any precision") {
  const std::unique_ptr<Engine> engine = engine_under_test();
  size_t nodes = 0;
  size_t fused_nodes = 0;
  for (unsigned seed = 0; seed < 120; ++seed) {
    const DType storage = std::array{DType::f32, DType::bf16, DType::f16}[seed % 3];
    const Program plain = RandomProgram(seed, storage).program;
    Program fused = plain;
    ops::fuse_elementwise(fused);
    nodes += plain.nodes().size();
    fused_nodes += fused.nodes().size();
    INFO("seed " << seed);
    check_same_outputs(plain, fused, *engine);
  }
  CHECK(fused_nodes < nodes * 2 / 3);
}

TEST_CASE("the compiled forms of chains are chosen, and change no bit") {
  const std::unique_ptr<Engine> engine = engine_under_test();
  for (const DType storage : {DType::bf16, DType::f16}) {
    std::set<std::string> kernels;
    for (const int64_t width : {16, 11}) {
      for (const bool has_bias : {false, true}) {
        const Program plain = transformer_chains(width, has_bias, storage);
        Program fused = plain;
        ops::fuse_elementwise(fused);
        check_same_outputs(plain, fused, *engine);
        for (const Command& command : measure_commands(fused, cuda_model())) {
          if (const char* name = kernel_name(command)) kernels.insert(name);
        }
      }
    }
    for (const char* name :
         {"bias_gelu", "bias_gelu_tanh", "bias_gelu_gradient", "bias_gelu_tanh_gradient",
          "bias_residual", "silu_gate", "silu_gate_gradient"}) {
      INFO(name);
      CHECK(kernels.contains(name));
    }
  }
}
