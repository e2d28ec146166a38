// The fused forms of attention against the composed one. The table of cases holds them to PyTorch.
#include "convoy/ops/attention.h"

#include <cmath>
#include <random>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/graph/backward.h"
#include "convoy/ops/ops.h"
#include "support/catch.h"
#include "support/engine_under_test.h"
#include "support/guarded_run.h"

using namespace convoy;

namespace {

/// y, and then dq, dk and dv if there is a gradient.
using AttentionResults = std::vector<std::vector<float>>;

/// Attention with its gradient, and inputs that are exact in 16 bits.
struct AttentionProblem {
  AttentionProblem(const AttentionShape& given, const ops::AttentionOptions& chosen)
      : shape(given), options(chosen), tokens(shape.batch * shape.keys) {
    options.is_causal = shape.is_causal;
    const Shape q{shape.batch, shape.queries, shape.heads, shape.head_size};
    const Shape k{shape.batch, shape.keys, shape.kv_heads, shape.head_size};
    const ValueIds operands{add_noise(q), add_noise(k), add_noise(k)};
    ValueIds inputs = operands;
    if (options.masks_padding) {
      inputs.push_back(tokens_id = program.feed("tokens", {{k[0], k[1]}, DType::i32}));
    }
    if (options.takes_position) {
      inputs.push_back(position_id = program.feed("position", {{1}, DType::i32}));
    }
    if (options.dropout > 0) {
      inputs.push_back(slot_id = program.feed("slot", {{sizeof slot}, DType::u8}));
    }
    outputs = {program.apply_all(ops::attention(options), inputs)[0]};
    if (!options.takes_position) {
      append(outputs, differentiate(program, outputs[0], add_noise(q), operands, ops::add()));
    }
    for (const ValueId output : outputs) program.output(std::to_string(output), output);
    if (is_half(shape.type)) ops::mix_precision(program, shape.type);
  }

  ValueId add_noise(const Shape& of) {
    const ValueId id = program.feed(std::to_string(floats.size()), {of});
    std::vector<float>& elements = floats.emplace_back(element_count(of));
    for (size_t i = 0; i < elements.size(); ++i) {
      elements[i] = static_cast<float>(hash64(id, i) % 129) / 32 - 2;
    }
    return float_ids.emplace_back(id);
  }

  AttentionResults run(std::unique_ptr<Engine> engine) const {
    GuardedRun run(program, std::move(engine));
    for (size_t i = 0; i < floats.size(); ++i) run.set(float_ids[i], floats[i]);
    if (options.masks_padding) run.set(tokens_id, tokens);
    if (options.takes_position) run.set(position_id, std::vector{position});
    if (options.dropout > 0) run.set(slot_id, std::vector{slot});
    run.run();
    CHECK(run.guards_intact());
    return transformed(outputs, [&](ValueId output) { return run.get(output); });
  }

  /// Fills the rows of k and v that no query sees.
  void spoil_hidden_keys(float garbage) {
    const int64_t row = shape.kv_heads * shape.head_size;
    for (int64_t i = 0; i < std::ssize(tokens); ++i) {
      const bool is_late = shape.is_causal && i % shape.keys >= position + shape.queries;
      if (!is_late && tokens[i] >= 0) continue;
      for (const int tensor : {1, 2}) std::fill_n(floats[tensor].begin() + i * row, row, garbage);
    }
  }

  std::string describe() const {
    return fmt::format(
        "{} samples, {} queries from {}, {} keys, {} heads on {} of {}, {}, causal {}, padded {}, "
        "dropout {}",
        shape.batch, shape.queries, position, shape.keys, shape.heads, shape.kv_heads,
        shape.head_size, name_of(shape.type), shape.is_causal, options.masks_padding,
        options.dropout);
  }

  AttentionShape shape;
  ops::AttentionOptions options;
  AttentionResults floats;  ///< q, k, v and dy.
  std::vector<int32_t> tokens;
  int32_t position = 0;
  kernels::SlotInfo slot{.step = 3, .first_sample = 8};

  Program program;
  ValueIds float_ids;
  ValueIds outputs;
  ValueId tokens_id = no_value;
  ValueId position_id = no_value;
  ValueId slot_id = no_value;
};

std::unique_ptr<Engine> composing_engine(int threads = 1) {
  const char* const variable = "CONVOY_CPU_PRODUCTS";
  const bool was_set = std::getenv(variable) != nullptr;
  setenv(variable, "onednn", 0);
  auto engine = make_cpu_engine(threads);
  if (!was_set) unsetenv(variable);
  return engine;
}

AttentionProblem random_problem(uint32_t seed, DType type) {
  std::mt19937 random(seed);
  const auto below = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  const auto any_of = [&](const std::vector<int64_t>& all) { return all[below(std::ssize(all))]; };
  AttentionShape shape{.batch = 1 + below(2), .queries = 1 + below(any_of({8, 40, 70, 150}))};
  shape.kv_heads = 1 + below(2);
  shape.heads = shape.kv_heads * any_of({1, 1, 2, 3});
  shape.head_size = any_of({1, 7, 16, 24, 32, 64, 80, 128});
  shape.type = type;
  shape.is_causal = below(3) != 0;
  const ops::AttentionOptions options{.dropout = below(3) == 0 ? 0.3F : 0,
                                      .key = seed,
                                      .masks_padding = below(3) == 0,
                                      .takes_position = shape.is_causal && below(3) == 0};
  const int64_t position = options.takes_position ? below(140) : 0;
  shape.keys = below(3) == 0 ? 2 + below(200) : shape.queries + 1;
  if (options.takes_position) shape.keys = position + shape.queries + below(40);

  AttentionProblem problem(shape, options);
  problem.position = static_cast<int32_t>(position);
  if (options.masks_padding) {
    // A run at either end, which may hide all that a query could see, and single keys.
    const int64_t padded = below(shape.keys);
    std::fill_n(below(2) == 0 ? problem.tokens.begin() : problem.tokens.end() - padded, padded, -1);
    for (int32_t& token : problem.tokens) token = below(9) == 0 ? -1 : token;
  }
  return problem;
}

/// Errors count against 1 at least, since a lone key leaves dq and dk nothing but rounding errors.
void check_close(AttentionResults actual, AttentionResults expected, DType type) {
  const double allowed = type == DType::f32 ? 2e-5 : (type == DType::bf16 ? 0x1p-5 : 0x1p-8);
  for (size_t i = 0; i < expected.size(); ++i) {
    INFO("result " << i);
    actual[i].push_back(1);
    expected[i].push_back(1);
    CHECK(relative_error(actual[i], expected[i]) < allowed);
    CHECK(std::ranges::all_of(expected[i], [](float x) { return std::isfinite(x); }));
  }
}

void check_same_bits(const AttentionResults& actual, const AttentionResults& expected) {
  for (size_t i = 0; i < expected.size(); ++i) CHECK(same_bits(actual[i], expected[i]));
}

NodeCost largest_cost(const AttentionShape& shape, const DeviceModel& device) {
  Program program;
  const ValueId q =
      program.feed("q", {{shape.batch, shape.queries, shape.heads, shape.head_size}, shape.type});
  const ValueId k =
      program.feed("k", {{shape.batch, shape.keys, shape.kv_heads, shape.head_size}, shape.type});
  const ValueId y = program.apply_all(ops::attention({.is_causal = shape.is_causal}), {q, k, k})[0];
  differentiate(program, y, q, {q}, ops::add());
  return cost_of(program, program.nodes().at(1), device);
}

}  // namespace

TEST_CASE("attention's forms agree on random shapes, whatever hidden keys hold") {
  for (uint32_t seed = 0; seed < (on_gpu() ? 40U : 150U); ++seed) {
    const DType type = std::array{DType::f32, DType::f32, DType::bf16, DType::f16}[seed % 4];
    AttentionProblem problem = random_problem(seed, type);
    INFO(problem.describe());
    const AttentionResults wide = random_problem(seed, DType::f32).run(composing_engine());
    const AttentionResults clean = problem.run(engine_under_test());
    check_close(clean, wide, type);

    problem.spoil_hidden_keys(seed % 3 == 0 ? INFINITY : NAN);
    check_same_bits(problem.run(engine_under_test()), clean);
    check_close(problem.run(composing_engine()), wide, type);
    if (on_gpu()) continue;
    for (const std::string& set : cpu_instruction_sets()) {
      check_same_bits(problem.run(make_cpu_engine(3, set)), clean);
    }
  }
}

TEST_CASE("attention that is cut into spans and blocks agrees, on any threads and vectors") {
  const ops::AttentionOptions all{.dropout = 0.1F, .masks_padding = true};
  for (const AttentionProblem& problem :
       {AttentionProblem({1, 530, 530, 2, 1, 8, DType::f32, true}, all),
        AttentionProblem({1, 300, 270, 5, 5, 16, DType::f32, false}, {}),
        AttentionProblem({2, 3, 333, 4, 2, 64, DType::f32, false}, {})}) {
    INFO(problem.describe());
    const AttentionResults composed = problem.run(composing_engine());
    check_same_bits(problem.run(composing_engine(3)), composed);
    const AttentionResults fused = problem.run(make_cpu_engine(1));
    check_close(fused, composed, DType::f32);
    if (on_gpu()) check_close(problem.run(engine_under_test()), composed, DType::f32);
    for (const std::string& set : cpu_instruction_sets()) {
      check_same_bits(problem.run(make_cpu_engine(3, set)), fused);
    }
  }
}

TEST_CASE("attention's dropout follows a sample's place in the batch, and the step") {
  const ops::AttentionOptions options{.dropout = 0.5F};
  const AttentionProblem both({2, 20, 20, 2, 2, 8}, options);
  AttentionProblem second({1, 20, 20, 2, 2, 8}, options);
  const auto second_halves = [](AttentionResults tensors) {
    for (auto& each : tensors) each.erase(each.begin(), each.begin() + std::ssize(each) / 2);
    return tensors;
  };
  second.floats = second_halves(both.floats);
  const AttentionResults expected = second_halves(both.run(engine_under_test()));
  CHECK(relative_error(second.run(engine_under_test())[0], expected[0]) > 0.1);
  ++second.slot.first_sample;
  check_close(second.run(engine_under_test()), expected, DType::f32);
  ++second.slot.step;
  CHECK(relative_error(second.run(engine_under_test())[0], expected[0]) > 0.1);
}

TEST_CASE("attention takes scores far beyond the range of exp") {
  AttentionProblem problem({1, 70, 70, 1, 1, 16, DType::f32, true}, {.scale = 64});
  const AttentionResults composed = problem.run(composing_engine());
  CHECK(std::ranges::max(composed[0]) > 1.9F);
  CHECK(relative_error(problem.run(engine_under_test())[0], composed[0]) < 1e-3);
}

TEST_CASE("attention's workspace is bounded, and causality saves work") {
  AttentionShape shape{4, 2048, 2048, 32, 32, 128, DType::bf16, true};
  const NodeCost causal = largest_cost(shape, cuda_model());
  CHECK(causal.workspace_bytes - cuda_model().gemm_workspace_bytes < 100 << 20);
  CHECK(largest_cost(shape, cpu_model()).workspace_bytes < 12 << 20);
  shape.is_causal = false;
  const double products = 5 * 2.0 * 4 * 32 * 2048 * 2048 * 128;
  CHECK(largest_cost(shape, cuda_model()).flops > products);
  CHECK(causal.flops < 0.65 * products);
  shape.queries = shape.keys = 16384;
  CHECK(largest_cost(shape, cuda_model()).workspace_bytes - cuda_model().gemm_workspace_bytes <
        110 << 20);
}

TEST_CASE("the CPU's overhead counts the scratch memory of attention") {
  if (cpu_instruction_sets().size() == 1) return;  // It has no fused form.
  const auto thread_bytes = [](int64_t keys) {
    const AttentionCommand command{.pass = AttentionPass::backward,
                                   .shape = {1, 512, keys, 1, 1, 64}};
    return cpu_overhead(std::vector<Command>{command}, 0).thread_bytes;
  };
  CHECK(thread_bytes(3000) - thread_bytes(1000) == int64_t{2000} * 2 * 64 * 4);
}

TEST_CASE("attention refuses operands that do not match") {
  const TensorType q{{2, 5, 6, 8}};
  const auto types = [&](const TensorType& k) {
    return ops::attention({})->output_types({q, k, k});
  };
  CHECK(types({{2, 9, 3, 8}})[0] == q);
  CHECK_THROWS_AS(types({{2, 9, 4, 8}}), InputError);
  CHECK_THROWS_AS(types({{2, 9, 3, 4}}), InputError);
  CHECK_THROWS_AS(types({{2, 9, 24}}), InputError);
  CHECK_THROWS_AS(
      ops::attention({.masks_padding = true})->output_types({q, q, q, {{2, 4}, DType::i32}}),
      InputError);
}
