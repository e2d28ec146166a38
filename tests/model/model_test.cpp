#include "convoy/model/model.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/graph/lowering.h"
#include "support/sample_job.h"

using namespace convoy;

namespace {

Model build(JobSpec job, const Shape& image = {8, 8, 3}) {
  job.fix_schedule_steps(100);
  return build_model(job, {image, DType::u8, 10});
}

std::vector<float> starting_values(const Model& model, const std::string& name) {
  const Variable& variable = *std::ranges::find(model.graph.variables, name, &Variable::name);
  std::vector<float> values(element_count(variable.shape));
  variable.initialise(values);
  return values;
}

}  // namespace

TEST_CASE("the shipped jobs have their networks' known sizes") {
  const Path jobs = CONVOY_SOURCE_DIR "/jobs";
  for (const char* name : {"fashion.toml", "bench/fashion.toml"}) {
    CHECK(build(load_job(jobs / name), {28, 28, 1}).graph.parameter_count() == 421738);
  }
  for (const char* name : {"cifar10.toml", "bench/resnet20.toml"}) {
    CHECK(build(load_job(jobs / name), {32, 32, 3}).graph.parameter_count() == 272474);
  }
}

TEST_CASE("a wrong layer is reported with its file, its line, what was found and the fix") {
  const std::vector<Mistake> mistakes{
      {"channels = 4", "chanels = 4", "job.toml:6", "'chanels'", "did you mean 'channels'"},
      {"kernel = 3", "kernel = 3, in_channels = 4", "job.toml:6", "in_channels = 4", "has 3"},
      {"\"conv\"", "\"Conv2d\"", "job.toml:6", "'conv2d'", "did you mean 'conv'"},
      {"kernel = 3", "kernel = 11", "job.toml:6", "8x8x3", "smaller kernel"},
      {"kernel = 3", "kernel = [3, 3, 3]", "job.toml:6", "2 spatial axes", "one per axis"},
      {"kernel = 3", "kernel = 3, stride = 0", "job.toml:6", "the number 0", "from 1"},
      {"kernel = 3", "kernel = 3, groups = 2", "job.toml:6", "3 input channels", "must divide"},
      {"kernel = 3", "kernel = 2, stride = 2, padding = \"same\"", "job.toml:6", "stride 1",
       "as a number"},
      {"\"flatten\"", "\"relu\"", "job.toml:9", "6x6x4", "put a flatten"},
      {"\"flatten\"", "\"add\", from = [1, \"input\"]", "job.toml:8", "6x6x4 and 8x8x3", "1x1"},
      {"\"flatten\"", "\"concat\", from = [1, \"input\"]", "job.toml:8", "6x6x4 and 8x8x3",
       "padding"},
      {"\"flatten\"", "\"add\"", "job.toml:8", "two or more inputs", "from ="},
      {"\"flatten\"", "\"max_pool\", kernel = 2, padding = 2", "job.toml:8", "padding of 2",
       "less"},
      {"\"dense\", units = 10", "\"max_pool\", kernel = 2", "job.toml:9", "flat vector of 144",
       "move"},
      {"units = 10", "units = 9", "job.toml:9", "9 scores", "units = 10"},
      {":train\"", ":train\"\nmean = [0, 0]", "job.toml:3", "2 values", "one per channel"},
      {":train\"", ":train\"\naugment.crop = 9", "job.toml:3", "9x9", "smaller crop"}};
  for (const Mistake& mistake : mistakes) {
    INFO(mistake.to);
    const JobSpec job = load_text(edited(mistake.from, mistake.to));
    CHECK_THROWS_AS(build(job), InputError);
    CHECK_THROWS_WITH(build(job),
                      mentions(mistake.place) && mentions(mistake.found) && mentions(mistake.fix));
  }
}

TEST_CASE("weights start uniform within 1 / sqrt(fan in), by seed and name") {
  const std::vector<float> head = starting_values(build(load_text(sample_job)), "head.weight");
  const auto [lowest, highest] = std::ranges::minmax(head);
  CHECK(highest == Approx(1.0 / 12).epsilon(0.01));
  CHECK(lowest == Approx(-1.0 / 12).epsilon(0.01));
  CHECK(starting_values(build(load_text(sample_job, {"train.seed=1"})), "head.weight") != head);
  const std::string longer =
      edited("{ type = \"flatten\" },", "{ type = \"relu\" }, { type = \"flatten\" },");
  CHECK(starting_values(build(load_text(longer)), "head.weight") == head);
}

TEST_CASE("evaluation keeps no gradient history") {
  const Graph graph = build(load_text(sample_job)).graph;
  for (const Node& node : graph.eval.nodes()) CHECK_THAT(node.op->name(), !mentions("gradient"));
  CHECK(graph.eval.contributions().empty());
}

TEST_CASE("a cosine schedule warms up, falls, and then stays down") {
  const OptimizerSpec spec{
      .lr = 1, .schedule = "cosine", .warmup_steps = 4, .schedule_steps = 14, .eta_min = 0.2};
  CHECK(learning_rate(spec, 0) == 0.25);
  CHECK(learning_rate(spec, 4) == 1);
  CHECK(learning_rate(spec, 9) == Approx(0.6));
  CHECK(learning_rate(spec, 14) == Approx(0.2));
  CHECK(learning_rate(spec, 20) == Approx(0.2));
}

TEST_CASE("a cosine schedule starts again at its restarts, and in place of staying at 0") {
  const OptimizerSpec spec{
      .lr = 1, .schedule = "cosine", .warmup_steps = 4, .schedule_steps = 18, .restarts = {14}};
  CHECK(learning_rate(spec, 9) == Approx(0.5));
  CHECK(learning_rate(spec, 14) == 1);
  CHECK(learning_rate(spec, 16) == Approx(0.5));
  CHECK(learning_rate(spec, 18) == 1);
  CHECK(learning_rate(spec, 20) == Approx(0.5));
}

TEST_CASE("an optimizer without an update rule is an error, and not Adam") {
  JobSpec job = load_job(CONVOY_SOURCE_DIR "/jobs/fashion.toml");
  job.networks[0].optimizer.type = "lion";
  CHECK_THROWS_WITH(build(job, {28, 28, 1}), "the optimizer 'lion' has no update rule");
}

TEST_CASE("a convolution's input is bounded unless raw pixels reach it") {
  const auto bounded_inputs = [](DType pixels, const std::string& layers,
                                 bool is_windowed = false) {
    JobSpec job = load_job(
        CONVOY_SOURCE_DIR "/jobs/fashion.toml",
        {{"networks.model.layers",
          fmt::format("[{}, {{type = \"flatten\"}}, {{type = \"dense\", units = 10}}]",
                      replace_all(layers, "CONV", R"({type = "conv", channels = 16, kernel = 1})")),
          "the test"}});
    job.fix_schedule_steps(100);
    const Model model = build_model(
        job, {.image = {8, 8, 16}, .pixels = pixels, .classes = 10, .is_windowed = is_windowed});
    std::string found;
    for (const Command& command : measure_commands(model.graph.phases[0].program, cpu_model())) {
      const auto* conv = std::get_if<ConvCommand>(&command);
      if (conv != nullptr && conv->pass == ConvPass::forward) {
        found += conv->shape.has_bounded_input ? 'y' : 'n';
      }
    }
    return found;
  };
  const std::string plain = R"(CONV, {type = "relu"}, CONV)";
  CHECK(bounded_inputs(DType::u8, plain) == "yy");
  CHECK(bounded_inputs(DType::u16, plain) == "nn");
  CHECK(bounded_inputs(DType::f32, plain) == "nn");
  CHECK(bounded_inputs(DType::f32, plain, /*is_windowed=*/true) == "yy");
  for (const char* type : {"batch_norm", "layer_norm", "tanh", "sigmoid"}) {
    CHECK(bounded_inputs(DType::f32, fmt::format("CONV, {{type = \"{}\"}}, {}", type, plain)) ==
          "nyy");
  }
  const std::string shortcut =
      R"({type = "batch_norm"}, CONV, {type = "add", from = [1, "input"]})";
  CHECK(bounded_inputs(DType::f32, shortcut + ", CONV") == "yn");
  CHECK(bounded_inputs(DType::f32, R"({type = "batch_norm", frozen = true}, CONV)") == "n");
}
