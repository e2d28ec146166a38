#include "convoy/selftest/selftest.h"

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
  return run_self_test(engine, tf32);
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

template <class... Kernels>
std::set<std::string> kernel_names(kernels::KernelList<Kernels...> /*list*/) {
  return {Kernels::name...};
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

/// TF32 keeps ten bits of a factor's fraction.
void run_in_tf32(const Command& command, const RunCommand& run) {
  const std::vector<std::span<float>> factors = factors_of(command);
  std::vector<std::vector<float>> exact;
  for (const std::span<float> factor : factors) {
    exact.emplace_back(factor.begin(), factor.end());
    for (float& x : factor) x = std::bit_cast<float>((std::bit_cast<int>(x) + 0x1000) & ~0x1fff);
  }
  run();
  for (size_t i = 0; i < factors.size(); ++i) std::ranges::copy(exact[i], factors[i].begin());
}

/// Four convolutions with their gradients, of which the last two are alike.
Graph graph_of_convolutions() {
  Graph graph;
  Program& program = graph.phases.emplace_back().program;
  const auto add = [&](const char* layer, const Shape& x, const Shape& w, const ops::Window& window,
                       int64_t groups) {
    program.begin_layer(layer);
    const ValueIds inputs{program.feed(Feed::images, {x}), program.feed(Feed::images, {w})};
    const ValueId y = program.apply(ops::conv(window, groups), inputs);
    const ValueId dy = program.feed(Feed::images, TensorType(program.type(y)));
    differentiate(program, y, dy, inputs, ops::add());
  };
  add("grouped", {3, 13, 15, 6}, {10, 3, 2, 3}, {{3, 2}, {1, 2}, {2, 1}, {2, 3}}, 2);
  add("volume", {2, 7, 9, 6, 3}, {5, 2, 3, 3, 3}, {{2, 3, 3}, {1, 2, 3}, {0, 1, 2}, {2, 1, 1}}, 1);
  for (const char* layer : {"large", "again"}) {
    add(layer, {5, 128, 128, 16}, {16, 3, 3, 16}, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}, 1);
  }
  return graph;
}

/// The problems of those of its convolutions that fail.
std::vector<std::string> convolution_problems(const Meddler& meddler, bool tf32 = false) {
  MeddledEngine engine(meddler);
  std::vector<std::string> problems;
  for (const SelfTestResult& result : check_convolutions(engine, graph_of_convolutions(), tf32)) {
    if (!result.passed()) problems.push_back(fmt::format("{}: {}", result.name, result.problem));
  }
  return problems;
}

}  // namespace

TEST_CASE("the CPU engine passes the self-test") {
  const std::vector<SelfTestResult> results = run_self_test(*make_cpu_engine(2), false);
  std::set<std::string> names;
  for (const SelfTestResult& result : results) {
    INFO(result.name << ": " << result.problem);
    CHECK(result.passed());
    CHECK(result.error < result.tolerance / 4);  // Other hardware needs room to round differently.
    CHECK(names.insert(result.name).second);
  }
  CHECK(describe_self_test(results).at("passed").boolean());
}

TEST_CASE("the CPU engine passes it in mixed precision, by each way of multiplying") {
  const auto check = [](DType half_type) {
    double worst = 0;
    for (const SelfTestResult& result : run_half_self_test(*make_cpu_engine(2), half_type)) {
      INFO(result.name << ": " << result.problem);
      CHECK(result.passed());
      worst = std::max(worst, result.error / result.tolerance);
    }
    CHECK(worst > 0.1);  // or nothing was rounded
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

TEST_CASE("the self-test reaches every kernel and every kind of command") {
  std::set<std::string> unreached = kernel_names(kernels::AllKernels());
  std::set<size_t> kinds;
  std::set<std::pair<ConvPass, size_t>> convolutions;
  MeddledEngine engine([&](const Command& command, const RunCommand& run) {
    kinds.insert(command.index());
    if (const char* name = kernel_name(command)) unreached.erase(name);
    if (const auto* conv = std::get_if<ConvCommand>(&command)) {
      convolutions.emplace(conv->pass, conv->shape.axes.size());
    }
    run();
  });
  run_self_test(engine, false);
  for (const DType half_type : {DType::bf16, DType::f16}) run_half_self_test(engine, half_type);
  CHECK(join({unreached.begin(), unreached.end()}).empty());
  CHECK(kinds.size() == std::variant_size_v<Command::variant>);
  CHECK(convolutions.size() == 6);  // three passes, in 2-D and in 3-D
}

TEST_CASE("TF32 fails every convolution and matrix product unless it was asked for") {
  for (const SelfTestResult& result : run_meddled(run_in_tf32)) {
    INFO(result.name << " is off by " << result.error);
    CHECK(result.passed() ==
          !std::set<std::string>{"conv", "dense", "lstm", "gru"}.contains(op_of(result)));
  }
  CHECK(problems_by_op(run_meddled(run_in_tf32, true)).empty());
}

TEST_CASE("the self-test names each op with a planted fault, and no other") {
  int fills = 0;
  const auto results = run_meddled([&](const Command& command, const RunCommand& run) {
    if (kernel_of<kernels::CrossEntropyGradient>(command)) return;
    if (kernel_of<kernels::Transpose>(command)) throw Error("the device fell over");
    run();
    if (const auto dropout = kernel_of<kernels::Dropout>(command)) dropout->y[5] += 2e-5F;
    if (const auto adam = kernel_of<kernels::Adam>(command)) adam->mean_square[300] += 1e-5F;
    if (const auto fill = kernel_of<kernels::Fill>(command);
        fill && fill->value != 0 && ++fills % 2 == 0) {
      fill->y[0] = std::nextafter(fill->y[0], 0.0F);
    }
    const auto* conv = std::get_if<ConvCommand>(&command);
    if (conv != nullptr && conv->pass == ConvPass::weight_gradient)
      floats_at(conv->w, 1)[0] += 0.01F;
  });
  std::map<std::string, std::string> problems = problems_by_op(results);
  CHECK(problems.size() == 8);
  CHECK_THAT(problems["unpacking"], mentions("the device fell over"));  // It transposes too.
  CHECK_THAT(problems["conv"], mentions("dweight is off by"));
  CHECK_THAT(problems["dropout"], mentions("y is off by"));
  CHECK_THAT(problems["adam"], mentions("exp_avg_sq is off by"));
  CHECK_THAT(problems["adamw"], mentions("exp_avg_sq is off by"));
  CHECK_THAT(problems["cross_entropy"], mentions("is off by inf"));
  CHECK(problems["fill"] == "y differs between two runs");
  CHECK(problems["flatten"] == "the device fell over");

  const Tree description = describe_self_test(results);
  CHECK_FALSE(description.at("passed").boolean());
  CHECK_THAT(description.at("summary").text(), mentions("FAILED\n  conv "));
}

TEST_CASE("each distinct convolution of a job is checked, and the CPU engine passes") {
  const auto results = check_convolutions(*make_cpu_engine(2), graph_of_convolutions(), false);
  CHECK(results.size() == 9);
  for (const SelfTestResult& result : results) {
    INFO(result.name << ": " << result.problem);
    CHECK(result.passed());
    CHECK(result.error > 0);
  }
}

TEST_CASE("a job's convolution that is wrong, or leaves one element unwritten, is named") {
  const std::vector<std::string> problems =
      convolution_problems([](const Command& command, const RunCommand& run) {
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
        "layer 'large' (conv) of 5x128x128x16 by 16x3x3x16: the result differs between two runs");
}

TEST_CASE("TF32 fails a job's convolutions unless it was asked for") {
  CHECK(convolution_problems(run_in_tf32).size() == 9);
  CHECK(convolution_problems(run_in_tf32, true).empty());
}
