#include "convoy/selftest/attention_trial.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "attention_reference.h"
#include "convoy/base/error.h"
#include "convoy/device/gpu_attention.h"
#include "convoy/graph/lowering.h"
#include "convoy/ops/storage.h"

namespace convoy {
namespace selftest {
namespace {

/// The host's image of a trial's memory. Results, and the gaps between tensors, start as NaNs.
class TrialMemory {
 public:
  explicit TrialMemory(std::span<std::byte> scratch) : scratch_(scratch) {}

  /// These return the addresses on the engine.
  template <class T>
  T* add_input(const std::vector<T>& elements) {
    const int64_t offset = take(std::ssize(elements) * sizeof(T));
    std::ranges::copy(std::as_bytes(std::span(elements)), image_.begin() + offset);
    return reinterpret_cast<T*>(&scratch_[offset]);
  }

  void* add_input(const Floats& elements, DType type) {
    void* start = nullptr;
    ops::with_storage(type, [&]<class T>(T /*tag*/) {
      std::vector<T> stored(elements.size());
      for (size_t i = 0; i < stored.size(); ++i) kernels::store(&stored[i], elements[i]);
      start = add_input(stored);
    });
    return start;
  }

  void* add_result(const char* name, std::vector<double> expected, DType type) {
    const int64_t offset = take(std::ssize(expected) * size_of(type));
    results_.push_back({name, offset, type, std::move(expected)});
    return &scratch_[offset];
  }

  void run(Engine& engine, const Sequence& sequence, SelfTestResult& verdict) const {
    std::vector<std::byte> first = run_once(engine, sequence);
    if (first != run_once(engine, sequence)) add_problem("two runs differ", verdict);
    for (const Result& result : results_) {
      judge(result.name, error_of(result, &first[result.offset]), verdict);
      std::fill_n(&first[result.offset], result.expected.size() * size_of(result.type), blank);
    }
    if (first != image_) add_problem("it writes outside its results", verdict);
    const std::vector<std::byte> zeros(image_.size());
    engine.upload(0, scratch_.data(), zeros.data(), std::ssize(zeros));
    engine.wait();
  }

 private:
  static constexpr std::byte blank{0xff};

  struct Result {
    const char* name;
    int64_t offset;
    DType type;
    std::vector<double> expected;
  };

  int64_t take(int64_t bytes) {
    const int64_t offset = std::ssize(image_);
    image_.resize(offset + round_up(bytes, arena_alignment) + arena_alignment, blank);
    ensure(image_.size() <= scratch_.size(), "a trial of attention fits its memory");
    return offset;
  }

  std::vector<std::byte> run_once(Engine& engine, const Sequence& sequence) const {
    engine.upload(0, scratch_.data(), image_.data(), std::ssize(image_));
    engine.enqueue(0, sequence);
    engine.wait();
    std::vector<std::byte> after(image_.size());
    engine.download(0, after.data(), scratch_.data(), std::ssize(after));
    return after;
  }

  static double error_of(const Result& result, const std::byte* actual) {
    std::vector<double> differences = result.expected;
    ops::with_storage(result.type, [&]<class T>(T /*tag*/) {
      for (size_t i = 0; i < differences.size(); ++i) {
        differences[i] -= kernels::load<float>(reinterpret_cast<const T*>(actual) + i);
      }
    });
    // Where each query sees one key, dq and dk cancel to zero, and rounding leaves a trace.
    Floats scale(result.expected.begin(), result.expected.end());
    scale.push_back(0.125F);
    return relative_error(differences, scale);
  }

  std::span<std::byte> scratch_;
  std::vector<std::byte> image_;
  std::vector<Result> results_;
};

AttentionInputs draw_attention_inputs(const AttentionTrial& trial, std::mt19937& random) {
  const AttentionShape& shape = trial.shape;
  const auto draw = [&](int64_t rows, double size) {
    Floats elements(shape.batch * rows * shape.head_size);
    for (float& element : elements) element = draw_exact(random, shape.type, -size, size);
    return elements;
  };
  // Scores of some size give a peaked softmax, in which a misplaced key shows.
  AttentionInputs inputs{draw(shape.queries * shape.heads, 4), draw(shape.keys * shape.kv_heads, 2),
                         draw(shape.keys * shape.kv_heads, 1),
                         draw(shape.queries * shape.heads, 1)};
  if (!trial.first_position) return inputs;
  for (size_t i = 0; i < inputs.k.size(); ++i) {
    const int64_t key = static_cast<int64_t>(i) / (shape.kv_heads * shape.head_size) % shape.keys;
    if (key >= *trial.first_position + shape.queries) inputs.k[i] = inputs.v[i] = NAN;
  }
  return inputs;
}

std::vector<int32_t> draw_key_tokens(const AttentionShape& shape, std::mt19937& random) {
  std::vector<int32_t> tokens(shape.batch * shape.keys);
  for (int64_t i = 0; i < std::ssize(tokens); ++i) {
    const bool is_padding = i < shape.keys ? random() % 4 == 0 : i < shape.keys * 3 / 2;
    tokens[i] = is_padding ? -1 : static_cast<int32_t>(random() % 2);
  }
  return tokens;
}

std::vector<Command> lay_out_trial(const AttentionTrial& trial, TrialMemory& memory) {
  const DType type = trial.shape.type;
  std::mt19937 random;
  const AttentionInputs inputs = draw_attention_inputs(trial, random);
  const std::vector<int32_t> tokens = draw_key_tokens(trial.shape, random);
  const kernels::SlotInfo slot{.step = 3, .first_sample = 5};
  AttentionCommand command{
      .shape = trial.shape,
      .scale = static_cast<float>(1 / std::sqrt(trial.shape.head_size)),
      .key_tokens = trial.has_padding ? tokens.data() : nullptr,
      .first_position = trial.first_position ? &*trial.first_position : nullptr,
      .dropout = trial.dropout,
      .dropout_key = 0x9d2c5680'1b873593,
      .slot = &slot};
  AttentionResults expected = reference_attention(command, inputs);

  if (trial.has_padding) command.key_tokens = memory.add_input(tokens);
  if (trial.first_position) {
    command.first_position = memory.add_input(std::vector{*trial.first_position});
  }
  command.slot = trial.dropout > 0 ? memory.add_input(std::vector{slot}) : nullptr;
  command.q = memory.add_input(inputs.q, type);
  command.k = memory.add_input(inputs.k, type);
  command.v = memory.add_input(inputs.v, type);
  command.y = memory.add_result("y", std::move(expected.y), type);
  command.log_sums =
      static_cast<float*>(memory.add_result("log_sums", std::move(expected.log_sums), DType::f32));
  std::vector<Command> commands{command};
  if (!trial.has_backward || trial.first_position) return commands;

  command.pass = AttentionPass::backward;
  command.dy = memory.add_input(inputs.dy, type);
  command.deltas = memory.add_input(Floats(expected.deltas.begin(), expected.deltas.end()));
  command.dq = memory.add_result("dq", std::move(expected.dq), type);
  command.dk = memory.add_result("dk", std::move(expected.dk), type);
  command.dv = memory.add_result("dv", std::move(expected.dv), type);
  commands.emplace_back(command);
  return commands;
}

std::string describe_trial(const AttentionTrial& trial) {
  const AttentionShape& shape = trial.shape;
  return fmt::format("fused {}attention of {} to {} in {}{}{}{}", shape.is_causal ? "causal " : "",
                     format_shape({shape.batch, shape.queries, shape.heads, shape.head_size}),
                     format_shape({shape.batch, shape.keys, shape.kv_heads, shape.head_size}),
                     name_of(shape.type), trial.dropout > 0 ? ", with dropout" : "",
                     trial.has_padding ? ", with padding" : "",
                     trial.first_position ? fmt::format(", from {}", *trial.first_position) : "");
}

AttentionTrial small_trial_of(const AttentionCommand& command) {
  // That is two whole tiles and a ragged one, so each buffer in shared memory is filled again.
  constexpr int64_t most_positions = 136;
  const auto few = [](int64_t count) { return std::min<int64_t>(count, 2); };
  AttentionShape shape = command.shape;
  shape.batch = few(shape.batch);
  shape.heads = few(shape.heads / shape.kv_heads) * few(shape.kv_heads);
  shape.kv_heads = few(shape.kv_heads);
  shape.queries = std::min(shape.queries, most_positions);
  shape.keys = std::min(shape.keys, most_positions);
  return {.shape = shape, .dropout = command.dropout > 0 ? 0.25F : 0, .has_backward = false};
}

}  // namespace
}  // namespace selftest

SelfTestResult try_attention(Engine& engine, const AttentionTrial& trial,
                             std::span<std::byte> scratch) {
  using namespace selftest;
  const double tolerance = tolerance_of(/*has_products=*/true, trial.shape.type, /*tf32=*/false);
  return attempt(describe_trial(trial), tolerance, [&](SelfTestResult& result) {
    TrialMemory memory(scratch);
    const Sequence& sequence = engine.prepare(lay_out_trial(trial, memory));
    memory.run(engine, sequence, result);
  });
}

std::vector<SelfTestResult> check_attention(Engine& engine, const Graph& graph,
                                            std::span<std::byte> scratch) {
  std::map<std::string, AttentionTrial> trials;
  for (const Program* program : graph.programs()) {
    for (const Command& command : abridged_commands(*program, engine.model()).listed) {
      const auto* attention = std::get_if<AttentionCommand>(&command);
      if (attention == nullptr || !has_fused_gpu_kernel(*attention)) continue;
      const AttentionTrial trial = selftest::small_trial_of(*attention);
      trials.emplace(selftest::describe_trial(trial), trial).first->second.has_backward |=
          attention->pass == AttentionPass::backward;
    }
  }
  std::vector<SelfTestResult> results;
  for (auto& [name, trial] : trials) {
    results.push_back(try_attention(engine, trial, scratch));
    // Commands that are only measured have no addresses, which would tell the masks that they use.
    trial.has_padding = true;
    if (trial.shape.is_causal && !trial.has_backward) {
      trial.first_position = std::max<int64_t>(trial.shape.keys - trial.shape.queries, 0) * 3 / 4;
    }
    results.push_back(try_attention(engine, trial, scratch));
  }
  return results;
}

}  // namespace convoy
