#include "convoy/selftest/selftest.h"
#include "adam.h"

#include <bit>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "convoy/base/error.h"
#include "convoy/engine/cpu.h"
#include "convoy/graph/backward.h"
#include "convoy/kernels/all.h"
#include "convoy/ops/ops.h"
#include "convoy/selftest/cases.h"
#include "support/catch.h"

using namespace convoy;

namespace {

using RunCommand = std::function<void()>;
using Meddler = std::function<void(const Command&, const RunCommand&)>;

/// The CPU engine, with each command run by a meddler, which may touch the memory around it.
class MeddledEngine : public Engine {
 public:
  explicit MeddledEngine(Meddler meddler) : meddler_(std::move(meddler)) {}

  const DeviceModel& model() const override { return cpu_->model(); }
  int stream_count() const override { return 1; }
  std::byte* reserve(int64_t bytes) override { return cpu_->reserve(bytes); }
  void order(int first, int then) override { cpu_->order(first, then); }
  void end_step() override { cpu_->end_step(); }
  void wait() override { cpu_->wait(); }

  void upload(int stream, std::byte* to, const void* from, int64_t bytes) override {
    cpu_->upload(stream, to, from, bytes);
  }
  void download(int stream, void* to, const std::byte* from, int64_t bytes) override {
    cpu_->download(stream, to, from, bytes);
  }

  const Sequence& prepare(std::span<const Command> commands) override {
    Steps& steps = sequences_.emplace_back();
    for (const Command& command : commands) {
      steps.all.emplace_back(command, &cpu_->prepare({&command, 1}));
    }
    return steps;
  }

  void enqueue(int stream, const Sequence& sequence) override {
    cpu_->wait();
    for (const auto& step : static_cast<const Steps&>(sequence).all) {
      meddler_(step.first, [&] {
        cpu_->enqueue(stream, *step.second);
        cpu_->wait();
      });
    }
  }

 private:
  struct Steps : Sequence {
    std::vector<std::pair<Command, const Sequence*>> all;
  };

  Meddler meddler_;
  std::unique_ptr<Engine> cpu_ = make_cpu_engine(1);
  std::deque<Steps> sequences_;
};

std::vector<SelfTestResult> run_meddled(const Meddler& meddler, bool tf32 = false) {
  MeddledEngine engine(meddler);
  return run_self_test(engine, *make_cpu_engine(1), tf32);
}

std::string op_of(const SelfTestResult& result) {
  return split(result.name, ' ')[0];
}

/// For each op with a failed case, one of its problems.
std::map<std::string, std::string> problems_by_op(const std::vector<SelfTestResult>& results) {
  std::map<std::string, std::string> problems;
  for (const SelfTestResult& result : results) {
    if (!result.passed()) problems[op_of(result)] = result.problem;
  }
  return problems;
}

template <class Kernel>
std::optional<Kernel> kernel_of(const Command& command) {
  const auto* map = std::get_if<MapCommand>(&command);
  if (map == nullptr || std::string_view(map->kernel) != Kernel::name) return std::nullopt;
  Kernel kernel{};
  std::memcpy(static_cast<void*>(&kernel), map->functor.data(), sizeof kernel);
  return kernel;
}

std::span<float> floats_at(const void* start, int64_t count) {
  return {static_cast<float*>(const_cast<void*>(start)), static_cast<size_t>(count)};
}

/// What a convolution or a matrix product multiplies.
std::vector<std::span<float>> factors_of(const Command& command) {
  if (const auto* gemm = std::get_if<GemmCommand>(&command)) {
    return {floats_at(gemm->a, gemm->m * gemm->k), floats_at(gemm->b, gemm->k * gemm->n)};
  }
  const auto* conv = std::get_if<ConvCommand>(&command);
  if (conv == nullptr) return {};
  const auto x = floats_at(conv->x, element_count(conv->shape.x()));
  const auto w = floats_at(conv->w, element_count(conv->shape.w()));
  const auto y = floats_at(conv->y, element_count(conv->shape.y()));
  if (conv->pass == ConvPass::forward) return {x, w};
  return {y, conv->pass == ConvPass::data_gradient ? w : x};
}

/// TF32 keeps ten bits of a factor's fraction. This cuts off the rest, as the worst hardware does.
void run_in_tf32(const Command& command, const RunCommand& run) {
  const std::vector<std::span<float>> factors = factors_of(command);
  std::vector<std::vector<float>> exact;
  for (const std::span<float> factor : factors) {
    exact.emplace_back(factor.begin(), factor.end());
    for (float& x : factor) x = std::bit_cast<float>(std::bit_cast<int>(x) & ~0x1fff);
  }
  run();
  for (size_t i = 0; i < factors.size(); ++i) std::ranges::copy(exact[i], factors[i].begin());
}

void add_with_gradients(Program& program, const char* layer, const Shape& x, const Shape& w,
                        const ops::Window& window, int64_t groups) {
  program.begin_layer(layer);
  const ValueIds inputs{program.feed("x", {x}), program.feed("x", {w})};
  const ValueId y = program.apply(ops::conv(window, groups), inputs);
  const ValueId dy = program.feed("x", TensorType(program.type(y)));
  differentiate(program, y, dy, inputs, ops::add());
}

/// A convolution for each rule of engine/cpu/onednn_faults.cpp.
Graph graph_that_misleads_onednn(DType type) {
  Graph graph;
  Program& program = graph.phases.emplace_back().program;
  const auto add = [&](const char* layer, const Shape& x, const Shape& w,
                       const ops::Window& window) {
    add_with_gradients(program, layer, x, w, window, 1);
  };
  add("shallow", {2, 3, 5, 5, 20}, {6, 3, 3, 3, 20}, {{3, 3, 3}, {2, 1, 1}, {1, 1, 1}, {1, 1, 1}});
  add("very shallow", {1, 6, 4, 3, 21}, {11, 7, 4, 3, 21},
      {{7, 4, 3}, {2, 2, 1}, {3, 1, 1}, {1, 1, 1}});
  add("low", {2, 6, 1, 2, 20}, {8, 1, 3, 1, 20}, {{1, 3, 1}, {5, 2, 1}, {0, 1, 0}, {1, 1, 1}});
  add("narrow", {1, 11, 3, 35}, {6, 2, 3, 35}, {{2, 3}, {4, 4}, {0, 1}, {1, 1}});
  add("dilated", {2, 19, 31, 26}, {27, 3, 5, 26}, {{3, 5}, {1, 1}, {3, 1}, {3, 1}});
  add("dilated and strided", {2, 6, 53, 48}, {40, 2, 7, 48}, {{2, 7}, {1, 2}, {0, 18}, {1, 3}});
  add("odd head", {2, 5, 36, 11}, {3, 1, 1, 11}, {{1, 1}, {1, 2}, {0, 0}, {1, 1}});
  add("strided copy", {2, 12, 12, 3}, {8, 1, 1, 3}, {{1, 1}, {2, 2}, {0, 0}, {1, 1}});
  if (is_half(type)) ops::mix_precision(program, type);
  return graph;
}

/// Two small convolutions with their gradients, and on request two large ones that are alike.
Graph graph_of_convolutions(bool has_large) {
  Graph graph;
  Program& program = graph.phases.emplace_back().program;
  const auto add = [&](const char* layer, const Shape& x, const Shape& w, const ops::Window& window,
                       int64_t groups) {
    add_with_gradients(program, layer, x, w, window, groups);
  };
  add("grouped", {3, 13, 15, 6}, {10, 3, 2, 3}, {{3, 2}, {1, 2}, {2, 1}, {2, 3}}, 2);
  add("volume", {2, 7, 9, 6, 3}, {5, 2, 3, 3, 3}, {{2, 3, 3}, {1, 2, 3}, {0, 1, 2}, {2, 1, 1}}, 1);
  if (!has_large) return graph;
  for (const char* layer : {"large", "again"}) {
    add(layer, {5, 128, 128, 2}, {16, 3, 3, 2}, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}, 1);
  }
  return graph;
}

/// The problems of those of its convolutions that fail.
std::vector<std::string> convolution_problems(const Graph& graph, const Meddler& meddler,
                                              bool tf32 = false) {
  MeddledEngine engine(meddler);
  std::vector<std::string> problems;
  for (const SelfTestResult& result : check_convolutions(engine, graph, tf32)) {
    if (!result.passed()) problems.push_back(fmt::format("{}: {}", result.name, result.problem));
  }
  return problems;
}

}  // namespace

TEST_CASE("the CPU engine passes the self-test in each precision, by each way of multiplying",
          "[products]") {
  const auto check = [](DType half_type) {
    const auto cpu = make_cpu_engine(2);
    const std::vector<SelfTestResult> results = run_self_test(*cpu, *cpu, false, half_type);
    std::set<std::string> names;
    double worst = 0;
    for (const SelfTestResult& result : results) {
      INFO(result.name << ": " << result.problem);
      CHECK(result.passed());
      CHECK(names.insert(result.name).second);
      if (result.name.ends_with(name_of(half_type))) {
        worst = std::max(worst, result.error / result.tolerance);
      } else {
        CHECK(result.error < result.tolerance / 4);  // Other hardware may round differently.
      }
    }
    CHECK(worst > 0.1);  // or nothing was rounded
    CHECK(describe_self_test(results).at("passed").boolean());
  };
  check(DType::f16);
  for (const std::string way : {"widened", "onednn"}) {
    if (way == "onednn" && cpu_instruction_sets()[0] != "avx512") continue;
    INFO(way);
    setenv("CONVOY_CPU_BF16", way.c_str(), 1);
    check(DType::bf16);
    unsetenv("CONVOY_CPU_BF16");
  }
}

TEST_CASE("the shapes that some of oneDNN's kernels get wrong are right", "[products]") {
  for (const DType type : {DType::f32, DType::bf16}) {
    const auto cpu = make_cpu_engine(2);
    const auto results = check_convolutions(*cpu, graph_that_misleads_onednn(type), false);
    CHECK(results.size() == 24);
    for (const SelfTestResult& result : results) {
      INFO(result.name << " in " << name_of(type) << ": " << result.problem);
      CHECK(result.passed());
      CHECK((result.tolerance > 1e-3) == is_half(type));  // or it ran in another type
    }
  }
}

TEST_CASE("TF32 fails every convolution and matrix product unless it was asked for") {
  const std::vector<selftest::Case> rows = selftest::all_cases();
  const std::vector<SelfTestResult> results = run_meddled(run_in_tf32);
  for (size_t i = 0; i < rows.size(); ++i) {
    INFO(results[i].name << " is off by " << results[i].error);
    CHECK(results[i].passed() == !selftest::CaseProgram(rows[i]).has_products());
  }
  for (const SelfTestResult& result : run_meddled(run_in_tf32, true)) {
    INFO(result.name << ": " << result.problem);
    CHECK(result.passed());
    CHECK(result.error < 0.6 * result.tolerance);  // A real card adds in another order.
  }
}

TEST_CASE("the self-test names each op with a planted fault, and no other") {
  int fills = 0;
  const auto results = run_meddled([&](const Command& command, const RunCommand& run) {
    if (kernel_of<kernels::CrossEntropyGradient>(command)) return;
    if (kernel_of<kernels::Dequantise>(command)) throw Error("the device fell over");
    run();
    if (const auto dropout = kernel_of<kernels::Dropout<float>>(command)) dropout->y[5] += 2e-5F;
    if (const auto adam = kernel_of<kernels::adam::Update>(command))
      adam->mean_square[300] += 1e-5F;
    if (const auto fill = kernel_of<kernels::Fill>(command);
        fill && fill->value != 0 && ++fills % 2 == 0) {
      fill->y[0] = std::nextafter(fill->y[0], 0.0F);
    }
    if (const auto average = kernel_of<kernels::Average>(command)) {
      average->average[7] *= 1 + 0x1p-22F;
    }
    const auto* conv = std::get_if<ConvCommand>(&command);
    if (conv != nullptr && conv->pass == ConvPass::weight_gradient && conv->shape.groups == 4) {
      floats_at(conv->w, 1)[0] += 0.01F;
    }
  });
  std::map<std::string, std::string> problems = problems_by_op(results);
  CHECK(problems.size() == 13);
  // These rows use the faulty kernels of the loss, of dropout and of fill.
  for (const char* op : {"softmax_head", "stochastic_depth", "concat", "batch_norm"})
    CHECK(problems.contains(op));
  CHECK_THAT(problems["conv"], mentions("the gradient of 0.weight is off by"));
  CHECK_THAT(problems["dropout"], mentions("y is off by"));
  CHECK_THAT(problems["adam"], mentions("exp_avg_sq is off by"));
  CHECK_THAT(problems["adamw"], mentions("exp_avg_sq is off by"));
  CHECK_THAT(problems["cross_entropy"], mentions("is off by inf"));
  CHECK(problems["fill"] == "y differs between two runs");
  CHECK(problems.contains("instance_norm"));  // Without `affine`, it fills in its weight.
  CHECK(problems["average"] == "y is close to the CPU's result, but should equal it");
  CHECK(problems["dequantise"] == "the device fell over");

  const Tree description = describe_self_test(results);
  CHECK_FALSE(description.at("passed").boolean());
  CHECK_THAT(description.at("summary").text(), mentions("FAILED\n  conv "));
}

TEST_CASE(
    "a fault that the reference engine shares is found too, in one element of a large result") {
  MeddledEngine engine([](const Command& command, const RunCommand& run) {
    run();
    if (const auto dropout = kernel_of<kernels::Dropout<float>>(command)) dropout->y[5] += 2e-5F;
    const auto* conv = std::get_if<ConvCommand>(&command);
    if (conv != nullptr && conv->pass == ConvPass::forward &&
        conv->shape.y() == Shape{8, 16, 16, 64}) {
      floats_at(conv->y, 100'001).back() += 0.002F;
    }
  });
  std::map<std::string, std::string> problems =
      problems_by_op(run_self_test(engine, engine, false));
  CHECK(problems.size() == 3);
  CHECK(problems.contains("stochastic_depth"));  // It draws with dropout's kernel.
  CHECK_THAT(problems["conv"], mentions("y on the CPU is off by"));
  CHECK_THAT(problems["dropout"], mentions("y on the CPU is off by"));
}

TEST_CASE("each distinct convolution of a job is checked, and the CPU engine passes",
          "[products]") {
  const auto results = check_convolutions(*make_cpu_engine(2), graph_of_convolutions(true), false);
  CHECK(results.size() == 9);
  for (const SelfTestResult& result : results) {
    INFO(result.name << ": " << result.problem);
    CHECK(result.passed());
    CHECK(result.error > 0);
  }
}

TEST_CASE("a job's convolution that is wrong, or leaves one element unwritten, is named") {
  const std::vector<std::string> problems = convolution_problems(
      graph_of_convolutions(true), [](const Command& command, const RunCommand& run) {
        const auto& conv = std::get<ConvCommand>(command);
        if (conv.shape.batch == 5 && conv.pass == ConvPass::forward) {
          float& element = floats_at(conv.y, 1'200'002).back();
          const float before = element;
          run();
          element = before;
          return;
        }
        run();
        if (conv.shape.groups == 2 && conv.pass == ConvPass::weight_gradient) {
          floats_at(conv.w, 100).back() += 0.01F;
        }
      });
  REQUIRE(problems.size() == 2);
  CHECK_THAT(problems[0], mentions("layer 'grouped' (conv_weight_gradient)"));
  CHECK_THAT(problems[0], mentions("the result is off by"));
  CHECK(problems[1] ==
        "layer 'large' (conv) of 5x128x128x2 by 16x3x3x2: the result differs between two runs");
}

TEST_CASE("TF32 fails a job's convolutions unless it was asked for") {
  const Graph graph = graph_of_convolutions(false);
  CHECK(convolution_problems(graph, run_in_tf32).size() == 6);
  CHECK(convolution_problems(graph, run_in_tf32, true).empty());
}
