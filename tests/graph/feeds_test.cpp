// Fields on their way to a program's feeds, and variables on their way to the arena.
#include <numeric>

#include "convoy/device/single_rank.h"
#include "convoy/engine/cpu.h"
#include "convoy/exec/inference.h"
#include "convoy/exec/variables.h"
#include "small_graph.h"

namespace convoy {
namespace {

/// Runs the graph's eval program on the CPU.
struct Running {
  explicit Running(const Graph& graph)
      : plan(make_plan(graph, cpu_model(), {})), rank(graph, plan, *engine, ranks, *transport) {}

  std::unique_ptr<Engine> engine = make_cpu_engine(1);
  SingleRank ranks;
  std::unique_ptr<Transport> transport = make_direct_transport(*engine, ranks);
  Plan plan;
  Rank rank;
};

std::vector<float> output_of(const InferenceSlot& slot) {
  const std::span<const float> values = slot.output("y", 0, 1);
  return {values.begin(), values.end()};
}

TEST_CASE_METHOD(SmallGraph, "a program is fed fields of any name, whatever their order") {
  graph.micro_batch = 2;
  const ValueId speed = feed("speed", {2, 2});
  program.output("y", layer("y", ops::weighted_sum(10, 1), {speed, feed("height", {2, 2})}));
  const Running running(graph);
  const Field height{"height", {2}};

  SECTION("among others") {
    Inference inference(running.rank, program, running.plan.eval, 1,
                        {height, {"spare", {3}, DType::u8}, {"speed", {2}}});
    InferenceSlot& slot = inference.slots()[0];
    std::iota(slot.rows.find<float>("speed"), slot.rows.find<float>("speed", 2), 1.0F);
    std::iota(slot.rows.find<float>("height"), slot.rows.find<float>("height", 2), 5.0F);
    inference.run(1);
    CHECK(output_of(slot) == std::vector<float>{15, 26, 37, 48});
  }
  SECTION("but not without one, or with one of another shape or type") {
    const Field other =
        GENERATE(Field{"pace", {2}}, Field{"speed", {3}}, Field{"speed", {2}, DType::i32});
    Inference inference(running.rank, program, running.plan.eval, 1, {height, other});
    CHECK_THROWS_WITH(inference.run(1),
                      mentions("the model reads 'speed' (2 float32) from each sample, but the data "
                               "has only 'height' (2 float32), '" +
                               other.name));
  }
  SECTION("nor from a dataset that lacks them") {
    Inference inference(running.rank, program, running.plan.eval, 1);
    CHECK_THROWS_WITH(inference.slots()[0].read(*synthetic_dataset({4, 4, 1}, 2, 3), {0, 2}),
                      mentions("has only 'image' (4x4x1 uint8), 'label' (one int32)"));
  }
}

TEST_CASE_METHOD(SmallGraph, "a filter is reordered on its way to the arena, and a table is not") {
  const auto layout = GENERATE(Variable::Layout::plain, Variable::Layout::filter);
  program.output("y", layer("y", ops::scale(1), {parameter("w", {1, 2, 3}, layout)}));
  const Running running(graph);
  const std::vector<float> stored{0, 1, 2, 3, 4, 5};
  VariableStore store(running.rank);
  store.write(0, stored);
  CHECK(std::ranges::equal(store.read(0), stored));

  Inference inference(running.rank, program, running.plan.eval, 1);
  inference.run(1);
  const std::vector<float> channels_last{0, 2, 4, 1, 3, 5};
  CHECK(output_of(inference.slots()[0]) ==
        (layout == Variable::Layout::filter ? channels_last : stored));
}

}  // namespace
}  // namespace convoy
