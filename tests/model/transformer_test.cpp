// The layers of transformers: starting weights, tying, groups of parameters and refusals.
#include <cmath>
#include <numeric>

#include "convoy/kernels/noise.h"
#include "convoy/model/builder.h"
#include "convoy/model/text_sampler.h"
#include "convoy/ops/rotary.h"
#include "convoy/plan/plan.h"
#include "convoy/plan/rewrites.h"
#include "support/sample_job.h"

using namespace convoy;

namespace {

constexpr const char* tiny_transformer = R"(
data.train = "text.h5"
task = { type = "language_model", sequence_length = 8 }
optimizer = { type = "adamw", weight_decay = 0.1 }
train = { steps = 3, batch = 2 }
blocks.block.layers = [
  { type = "layer_norm", name = "norm" },
  { type = "attention", heads = 4, name = "attention" },
  { type = "add", from = ["input", "attention"] },
]
networks.model.layers = [
  { type = "embedding", units = 64, name = "embedding" },
  { type = "positions", name = "positions" },
  { type = "block", repeat = 3, name = "blocks" },
  { type = "dense", tie = "embedding", name = "head" },
]
)";

/// Each setting's key follows "networks.model.", unless it starts with a slash.
Graph transformer_with(std::vector<std::string> settings, int64_t tokens = 200,
                       const std::string& text = tiny_transformer) {
  for (std::string& setting : settings) {
    setting =
        setting.starts_with('/') ? setting.substr(1) : fmt::format("networks.model.{}", setting);
  }
  JobSpec job = load_text(text, settings);
  job.fix_schedule_steps(3);
  return build_model(job, {.image = {9}, .pixels = DType::i32, .classes = tokens, .rows = 10})
      .graph;
}

const Variable& variable_in(const Graph& graph, const std::string& name) {
  return graph.variables.at(graph.find_variable(name));
}

/// The root mean square of a variable's starting values.
double starting_size(const Graph& graph, const std::string& name) {
  const Variable& variable = variable_in(graph, name);
  std::vector<float> values(element_count(variable.shape));
  variable.initialise(values);
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                   static_cast<double>(values.size()));
}

}  // namespace

TEST_CASE("init_std is inherited, zeroes biases, and leaves norms alone") {
  const Graph graph = transformer_with(
      {"init_std=0.5", "blocks.init_std=0.1", "blocks.1.attention.out_init_std=0.01"});
  const auto is_near = [](double size) { return Approx(size).epsilon(0.1); };
  CHECK(starting_size(graph, "embedding.weight") == is_near(0.5));
  CHECK(starting_size(graph, "positions.weight") == is_near(0.5));
  CHECK(starting_size(graph, "blocks.0.attention.o_proj.weight") == is_near(0.1));
  CHECK(starting_size(graph, "blocks.1.attention.v_proj.weight") == is_near(0.1));
  CHECK(starting_size(graph, "blocks.1.attention.o_proj.weight") == is_near(0.01));
  CHECK(starting_size(graph, "blocks.0.attention.q_proj.bias") == 0);
  CHECK(starting_size(graph, "head.bias") == 0);
  CHECK(starting_size(graph, "blocks.0.norm.weight") == 1);

  const Graph plain = transformer_with({});
  CHECK(starting_size(plain, "embedding.weight") == is_near(1));
  CHECK(starting_size(plain, "positions.weight") == is_near(0.02));
  CHECK(starting_size(plain, "blocks.0.attention.q_proj.weight") == is_near(1 / std::sqrt(3 * 64)));
}

TEST_CASE("normal starting values have the bits of the noise kernel") {
  std::vector<float> values(1003);
  std::vector<float> expected(values.size());
  normal(5)(values);
  const kernels::SlotInfo start;
  const kernels::Noise noise{{5}, &start, std::ssize(expected), expected.data(), true};
  for (int64_t group = 0; 4 * group < std::ssize(expected); ++group) noise.run(0, group);
  CHECK(values == expected);
}

TEST_CASE("a value runs from first to last over the repeats") {
  const JobSpec job =
      load_text(tiny_transformer, {"networks.model.blocks.lr_scale={first=1,last=2}"});
  std::vector<double> scales;
  for (const LayerSpec& layer : job.networks[0].layers) {
    if (layer.type == "attention") scales.push_back(layer.table.at("lr_scale").real());
  }
  CHECK(scales == std::vector{1.0, 1.5, 2.0});
}

TEST_CASE("a tied table is counted once, and its gradient needs no copy of it") {
  constexpr int64_t tokens = 100'000;
  constexpr int64_t table_bytes = tokens * 64 * sizeof(float);
  for (const char* tile : {"head.tile=100000", "head.tile=4096"}) {
    INFO(tile);
    const Graph graph = transformer_with({tile, "head.bias=false"}, tokens);
    CHECK(graph.find_variable("head.weight") == no_variable);
    CHECK(graph.layers.back().parameters == 0);
    const Program& program = graph.phases[0].program;
    CHECK(plan_program(program, cpu_model()).bytes < table_bytes * 3 / 4);
  }
}

TEST_CASE("the tiles of a tied table in RAM pass through the card one at a time") {
  Graph graph = transformer_with({"head.tile=4096", "embedding.placement=host"}, 100'000);
  place_on_host(graph, {});
  const Program& program = graph.phases[0].program;
  const ProgramPlan plan = plan_program(program, cpu_model());
  verify(plan, program, cpu_model());
  constexpr int64_t tile_bytes = int64_t{4096} * 64 * sizeof(float);
  CHECK(plan.bytes < 3 * tile_bytes);
  CHECK(plan.host_bytes < tile_bytes);
}

TEST_CASE("a GPU draws text from a file's 16-bit matrices, even those that the job trains") {
  JobSpec job = load_text(tiny_transformer, {"train.batch=1", "train.micro_batch=1"});
  const auto in_bf16 = [](const std::string& /*name*/) { return DType::bf16; };
  const Graph graph =
      build_text_sampler(job, {.pixels = DType::i32, .classes = 200}, {8, 5, in_bf16});
  const Plan plan = make_plan(graph, cuda_model(), {});
  CHECK(plan.flat.half_variables[graph.find_variable("embedding.weight")].size() == 200 * 64 / 2);
}

TEST_CASE("attention's projections and the positions belong to their stages and kinds") {
  const Graph graph =
      transformer_with({"/optimizer.layer_decay=0.5", "/optimizer.no_decay=['bias', 'positions']"});
  CHECK(variable_in(graph, "head.bias").lr_scale == 1);
  CHECK(variable_in(graph, "blocks.2.attention.o_proj.weight").lr_scale == 0.5);
  CHECK(variable_in(graph, "blocks.0.attention.q_proj.bias").lr_scale == 0.125);
  CHECK(variable_in(graph, "positions.weight").lr_scale == 0.0625);
  CHECK(variable_in(graph, "embedding.weight").lr_scale == 0.0625);
  const auto decays = [&](const char* name) {
    return variable_in(graph, name).rule->key() != variable_in(graph, "head.bias").rule->key();
  };
  CHECK(decays("embedding.weight"));
  CHECK(decays("blocks.0.attention.k_proj.weight"));
  CHECK(!decays("blocks.0.attention.k_proj.bias"));
  CHECK(!decays("positions.weight"));
}

TEST_CASE("the residual stream stays fp32 in mixed precision") {
  const Graph graph = transformer_with({"/train.precision=bf16"});
  int64_t sums = 0;
  for (const LayerInfo& layer : graph.layers) {
    const int64_t element_bytes = layer.activation_bytes / layer.output.elements();
    if (layer.type == "attention") CHECK(element_bytes == 2);
    if (layer.type == "add" && element_bytes == 4) ++sums;
  }
  CHECK(sums >= 2);  // The last one is read only by a product.
}

TEST_CASE("layers with the same rotary positions share a table") {
  const Graph graph = transformer_with(
      {"/blocks.block.attention.rotary=true", "blocks.2.attention.rotary={base=500}"});
  CHECK(std::ranges::count(graph.variables, Variable::Role::constant, &Variable::role) == 2);
}

TEST_CASE("the rotary table has the cosines and sines of angles in fp32, however far") {
  constexpr int64_t size = 6;
  constexpr int64_t length = 100'000;
  std::vector<float> table(length * size);
  ops::fill_rotary_table({.base = 500000}, size, table);
  for (const int64_t position : {0, 1, 777, 99'999}) {
    for (int64_t i = 0; i < size / 2; ++i) {
      const double exponent = static_cast<float>(2 * i) / size;
      const float frequency = 1 / static_cast<float>(std::pow(500000, exponent));
      const double angle = static_cast<float>(position) * frequency;
      CHECK(table[position * size + i] == Approx(std::cos(angle)).margin(4e-7).epsilon(0));
      CHECK(table[position * size + size / 2 + i] ==
            Approx(std::sin(angle)).margin(4e-7).epsilon(0));
    }
  }
}

TEST_CASE("a language model may have no layer that shows it later tokens") {
  for (const char* layer : {"'flatten'", "'reshape', shape = [8, 64]", "'select'",
                            "'attention', heads = 2, causal = false"}) {
    INFO(layer);
    const std::string text =
        edited(R"("positions", name)", fmt::format("{}, name", layer), tiny_transformer);
    CHECK_THROWS_WITH(transformer_with({}, 200, text), mentions("the tokens that follow"));
  }
}

TEST_CASE("mistakes in a transformer are refused with their fix") {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"blocks.0.attention.heads=5", "must divide its input's 64 features"},
      {"blocks.0.attention.kv_heads=3", "must divide heads = 4"},
      {"blocks.0.attention.rotary={theta=5}", "unknown key 'theta'"},
      {"blocks.0.attention.rotary={factor=8}", "low_freq_factor"},
      {"blocks.lr_scale={first=1}", "last"},
      {"positions.length=7", "lower task.sequence_length"},
      {"positions.type=class_token", "adds a position"},
      {"head.tie=embeding", "did you mean 'embedding'"},
      {"head.units=300", "'embedding' has 200 tokens"},
      {"head.frozen=true", "belongs to the layer 'embedding'"},
      {"head.placement=host", "belongs to the layer 'embedding'"},
      {"init_std=-1", "init_std"},
      {"/task.carry_state=true", "remove task.carry_state"}};
  for (const auto& [setting, message] : mistakes) {
    INFO(setting);
    CHECK_THROWS_WITH(transformer_with({setting}), mentions(message));
  }
  CHECK_THROWS_WITH(
      transformer_with({"blocks.0.attention.head_size=3", "blocks.0.attention.rotary=true"}),
      mentions("make head_size even"));
}
