// What a GPU is given: launches, and the bytes of their operands.
#include "convoy/model/model.h"
#include "convoy/ops/attention.h"
#include "convoy/ops/ops.h"
#include "convoy/plan/rewrites.h"
#include "convoy/plan/work.h"
#include "support/catch.h"

using namespace convoy;

TEST_CASE("an op's operands count once for each command that takes them") {
  constexpr int64_t rows = 1 << 20;
  constexpr int64_t tensor_bytes = rows * 64 * sizeof(float);
  Program program;
  const ValueId x = program.feed("x", {{rows, 64}});
  const ValueId parameter = program.feed("x", {{64}});
  program.apply(ops::batch_norm(1e-5F), {x, parameter, parameter});
  program.apply(ops::add(), {x, x});
  const auto tensors = [&](size_t node) {
    return static_cast<double>(launched_bytes(program, program.nodes()[node], cuda_model())) /
           tensor_bytes;
  };
  // The norm reads x twice and writes y, and its partial results are a small part.
  CHECK(tensors(0) > 3);
  CHECK(tensors(0) < 3.01);
  CHECK(tensors(1) == 2);
}

TEST_CASE("attention is one launch in 16 bits, and its composed form's launches in fp32") {
  const auto launches = [](DType type) {
    Program program;
    const ValueId x = program.feed("x", {{8, 2048, 32, 64}, type});
    program.apply(ops::attention({.is_causal = true}), {x, x, x});
    const int64_t listed = count_launches(measure_commands(program, cuda_model()));
    CHECK(abridged_commands(program, cuda_model()).launches == listed);
    return listed;
  };
  CHECK(launches(DType::bf16) == 1);
  CHECK(launches(DType::f32) > 100);
}

TEST_CASE("ResNet-50 in bf16 keeps to its launches and operands, in one micro-batch of 256") {
  JobSpec job =
      load_job(CONVOY_SOURCE_DIR "/jobs/resnet50.toml", {{"train.micro_batch", "256", "--set"}});
  job.fix_schedule_steps(1);
  Graph graph = build_model(job, DataShape{{256, 256, 3}}).graph;
  keep_rounded_weights(graph);
  const Program& program = graph.phases.at(0).program;
  const Work work = work_of(graph);
  double bytes = work.update_bytes + work.rounding_bytes;
  for (const Node& node : program.nodes()) {
    bytes += static_cast<double>(launched_bytes(program, node, cuda_model()));
  }
  // Its convolutions alone take 158 calls, and move 33 GB. The update takes under 20 launches.
  const int64_t launches = count_launches(measure_commands(program, cuda_model()));
  CHECK(launches > 158);
  CHECK(launches <= 780);
  CHECK(bytes > 33e9);
  CHECK(bytes <= 90e9);
}
