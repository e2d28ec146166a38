// Random networks under random savings. A second CPU engine stands in for the host.
#include "convoy/fit/savings.h"

#include <algorithm>

#include "convoy/base/hash.h"
#include "convoy/comm/mpi.h"
#include "convoy/engine/cpu.h"
#include "convoy/exec/executor.h"
#include "convoy/exec/variables.h"
#include "convoy/model/model.h"
#include "convoy/plan/rewrites.h"
#include "support/sample_job.h"

using namespace convoy;

namespace {

class Dice {
 public:
  explicit Dice(uint64_t seed) : seed_(seed) {}
  int64_t below(int64_t count) { return static_cast<int64_t>(hash64(seed_, draws_++) % count); }
  std::string one_of(const std::vector<std::string>& choices) {
    return choices[below(std::ssize(choices))];
  }

 private:
  uint64_t seed_;
  uint64_t draws_ = 0;
};

/// Each stage ends in an image of one shape, so that any two can be added or joined.
std::string random_job(Dice& dice) {
  const std::string conv = "type = 'conv', channels = 24, kernel = 3, padding = 1";
  std::string layers = fmt::format("{{ {}, name = 's0' }}", conv);
  for (int64_t stage = 1, last = 4 + dice.below(20); stage <= last; ++stage) {
    const std::string pair = fmt::format("from = ['s{}', 's{}']", stage - 1, dice.below(stage));
    const std::string keys = dice.one_of(
        {conv,
         fmt::format("{}, bias = false }}, {{ type = 'batch_norm' }}, {{ type = 'relu'", conv),
         fmt::format("type = 'add', {}", pair),
         fmt::format("type = 'concat', {} }}, {{ {}", pair, conv), "type = 'batch_norm'",
         "type = 'leaky_relu'", "type = 'tanh'", "type = 'dropout', p = 0.2",
         "type = 'group_norm', groups = 4", "type = 'instance_norm', affine = true",
         fmt::format(
             "{}, padding_mode = 'circular' }}, {{ type = 'instance_norm' }}, {{ type = 'relu'",
             conv),
         "type = 'max_pool', kernel = 3, stride = 1, padding = 1"});
    layers += fmt::format(", {{ {}, name = 's{}' }}", keys, stage);
  }
  const std::string tile = dice.one_of({"64", "128", "999"});
  const std::string optimizer =
      dice.one_of({"'adam'", "'sgd', momentum = 0.9", "'rmsprop', centered = true"});
  const std::string clipping = dice.one_of({"", ", clip_norm = 0.1"});
  const std::string precision = dice.one_of({"fp32", "bf16", "fp16"});
  return fmt::format(
      "data.train = {{ synthetic = [6, 6, 3], samples = 64, classes = 200 }}\n"
      "networks.model.layers = [{}, {{ type = 'batch_norm' }}, {{ type = 'relu' }},{{ type = "
      "'max_pool', kernel = 2 }}, {{ type = 'flatten' }},{{ type = 'dense', units = 200, tile = {} "
      "}}]\n"
      "optimizer = {{ lr = 1e-3, type = {}{} }}\n"
      "train = {{ steps = 3, micro_batch = 4, batch = {}, precision = '{}' }}\n",
      layers, tile, optimizer, clipping, 4 + 4 * dice.below(4), precision);
}

struct Outcome {
  std::string start;
  std::string end;  ///< Hashes of all variables and all optimizer state.
  int64_t activation_bytes;
  bool spills;
};

std::string hash_of(VariableStore& variables) {
  Hasher hasher;
  const auto add = [&](std::span<const float> values) {
    hasher.add(values.data(), static_cast<int64_t>(values.size_bytes()));
  };
  for (VariableId id = 0; id < std::ssize(variables.graph().variables); ++id)
    add(variables.read(id));
  variables.visit_state(
      [&](const Variable&, size_t, std::span<const float> values) { add(values); });
  return hasher.hex();
}

Outcome train_with(const Graph& graph, const Placement& placement) {
  const auto engine = make_cpu_engine(2);
  const auto host = make_cpu_engine(1);
  const auto ranks = connect_ranks();
  const Plan plan = make_plan(graph, engine->model(), placement);
  const auto transport = make_direct_transport(*engine, *ranks);
  const Rank rank(graph, plan, *engine, *ranks, *transport, host.get());
  const auto data = synthetic_dataset({6, 6, 3}, 64, 200);
  Loader loader(*data, {64, 108, graph.slots, graph.micro_batch, true, 1 << 16}, plan.slots,
                {0, 3});
  Executor executor(rank);
  VariableStore variables(rank);
  variables.initialise();
  Outcome outcome{.start = hash_of(variables),
                  .activation_bytes = plan.phases[0].program.bytes,
                  .spills = plan.spills.host_bytes > 0};
  for (int64_t step = 0; step < 3; ++step) executor.train_step(step, loader.next());
  outcome.end = hash_of(variables);
  return outcome;
}

}  // namespace

TEST_CASE("no savings change the bits, and recomputation meets any limit that it can") {
  int recomputed = 0;
  int rounded_once = 0;
  int spilled = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const std::string text = random_job(dice);
    INFO("seed " << seed << '\n' << text);
    JobSpec job = load_text(text);
    job.fix_schedule_steps(3);
    Graph graph = build_model(job, {{6, 6, 3}, DType::u8, 200}).graph;
    const Outcome plain = train_with(graph, {.streams = 2});
    CHECK(plain.end != plain.start);

    std::vector<VariableId> chosen = find_movable(graph);
    std::erase_if(chosen, [&](VariableId) { return dice.below(2) == 0; });
    place_on_host(graph, chosen);
    Program& program = graph.phases[0].program;
    const size_t nodes_with_roundings = program.nodes().size();
    if (seed % 3 != 0) keep_rounded_weights(graph);
    rounded_once += program.nodes().size() < nodes_with_roundings ? 1 : 0;
    const size_t nodes = program.nodes().size();
    const int64_t most = plan_program(program, cpu_model()).bytes;
    Recomputer recomputer(program, cpu_model());
    const int64_t least =
        plan_program(recomputer.rewritten(recomputer.choose(1)), cpu_model()).bytes;
    REQUIRE(least <= most);
    const int64_t limit = least + dice.below(most - least + 1);
    program = recomputer.rewritten(recomputer.choose(limit));
    recomputed += program.nodes().size() > nodes ? 1 : 0;

    const Outcome saving =
        train_with(graph, {.streamed_state_bytes = dice.below(3) * dice.below(200'000),
                           .most_sum_buffers = 2 * static_cast<int>(seed % 2)});
    spilled += saving.spills ? 1 : 0;
    CHECK(saving.end == plain.end);
    CHECK(saving.activation_bytes <= limit);
  }
  CHECK(recomputed > 30);
  CHECK(rounded_once > 15);
  CHECK(spilled > 3);
}
