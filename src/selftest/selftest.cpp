#include "convoy/selftest/selftest.h"

#include <algorithm>
#include <cstring>

#include "table.h"

namespace convoy {
namespace selftest {
namespace {

/// Runs cases on one engine.
class CaseRunner {
 public:
  explicit CaseRunner(Engine& engine) : engine_(engine) {}

  /// Makes `built` the case that run() runs. Each value gets an allocation of exactly its size, so
  /// that a memory checker sees overruns.
  void prepare(const CaseProgram& built) {
    built_ = &built;
    const Program& program = built.program();
    addresses_.clear();
    for (const Value& value : program.values()) {
      addresses_.push_back(engine_.reserve(value.type.bytes()));
    }
    std::vector<Command> commands;
    for (const Node& node : program.nodes()) {
      grow_workspace(cost_of(program, node, engine_.model()).workspace_bytes);
      Lowering lowering(program, node, engine_.model(), addresses_, workspace_);
      node.op->lower(lowering);
      append(commands, lowering.commands());
    }
    sequence_ = &engine_.prepare(commands);
  }

  /// Returns the program's outputs. Other values start as NaN, so a missed write spoils a result.
  std::vector<Floats> run() {
    const Program& program = built_->program();
    auto start = transformed(program.values(), [](const Value& value) {
      return std::vector(value.type.bytes(), std::byte{0xff});
    });
    for (const auto& input : built_->inputs()) start[input.value] = built_->bytes_of(input);
    for (size_t i = 0; i < start.size(); ++i) {
      engine_.upload(0, addresses_[i], start[i].data(), std::ssize(start[i]));
    }
    engine_.enqueue(0, *sequence_);
    engine_.wait();

    std::vector<Floats> outputs;
    for (const Output& output : program.outputs()) {
      const TensorType& type = program.type(output.value);
      engine_.download(0, outputs.emplace_back(type.elements()).data(), addresses_[output.value],
                       type.bytes());
    }
    return outputs;
  }

 private:
  /// Commands run one after the other, so all share one workspace. A GPU's are large.
  void grow_workspace(int64_t bytes) {
    if (bytes <= workspace_bytes_) return;
    // Doubling bounds what the outgrown ones waste.
    const int64_t grown = std::max(bytes, 2 * workspace_bytes_);
    workspace_ = engine_.reserve(grown);
    workspace_bytes_ = grown;
  }

  Engine& engine_;
  std::byte* workspace_ = nullptr;
  int64_t workspace_bytes_ = 0;
  const CaseProgram* built_ = nullptr;
  std::vector<std::byte*> addresses_;
  const Sequence* sequence_ = nullptr;
};

bool same_bits(const Floats& a, const Floats& b) {
  return std::memcmp(static_cast<const void*>(a.data()), b.data(), a.size() * sizeof(float)) == 0;
}

/// The reference is always the CPU's result in fp32. In mixed precision its inputs are rounded, so
/// PyTorch's results do not apply, but the same commands have already been held to them.
void check_case(const Case& row, CaseProgram& built, DType storage, CaseRunner& tested,
                CaseRunner& cpu, SelfTestResult& result) {
  cpu.prepare(built);
  const std::vector<Floats> reference = cpu.run();
  const std::vector<double> cpu_errors = is_half(storage) ? std::vector(reference.size(), 0.0)
                                                          : errors_against_pytorch(row, reference);
  const bool promises_bits = !is_half(storage) && !built.has_products();

  if (is_half(storage)) built.mix_precision(storage);
  tested.prepare(built);
  const std::vector<Floats> first = tested.run();
  const std::vector<Floats> second = tested.run();
  for (size_t i = 0; i < reference.size(); ++i) {
    const std::string& name = built.program().outputs()[i].name;
    const double error = cpu_errors[i] + relative_error(first[i], reference[i]);
    judge(cpu_errors[i] > result.tolerance ? fmt::format("{} on the CPU", name) : name, error,
          result);
    if (!same_bits(first[i], second[i])) {
      add_problem(fmt::format("{} differs between two runs", name), result);
    } else if (promises_bits && error <= result.tolerance && !same_bits(first[i], reference[i])) {
      add_problem(fmt::format("{} is close to the CPU's result, but should equal it", name),
                  result);
    }
  }
}

std::string summarise(const std::vector<SelfTestResult>& results) {
  constexpr int64_t most_failures_named = 5;
  std::vector<std::string> failures;
  double worst = 0;
  for (const SelfTestResult& result : results) {
    if (!result.passed()) failures.push_back(fmt::format("{}: {}", result.name, result.problem));
    worst = std::max(worst, result.error);
  }
  const size_t failed = failures.size();
  if (failed == 0) return fmt::format("{} cases passed, worst error {:.1e}", results.size(), worst);
  return fmt::format("{} of {} cases FAILED\n  {}", failed, results.size(),
                     join_first(failures, "\n  ", most_failures_named));
}

}  // namespace
}  // namespace selftest

std::vector<SelfTestResult> run_self_test(Engine& engine, Engine& cpu, bool tf32, DType storage) {
  using namespace selftest;
  CaseRunner tested(engine);
  CaseRunner reference(cpu);
  std::vector<SelfTestResult> results;
  const auto run_table = [&](DType type) {
    for (const Case& row : all_cases()) {
      CaseProgram built(row, type);
      if (is_half(type) && !built.has_half_form()) continue;
      const double depth = tf32 && !is_half(type) && row.chains_products ? 2 : 1;
      const double tolerance = depth * tolerance_of(built.has_products(), type, tf32);
      results.push_back(
          attempt(is_half(type) ? fmt::format("{} in {}", row.name, name_of(type)) : row.name,
                  tolerance, [&](SelfTestResult& result) {
                    check_case(row, built, type, tested, reference, result);
                  }));
    }
  };
  run_table(DType::f32);
  if (is_half(storage)) run_table(storage);
  return results;
}

Tree describe_self_test(const std::vector<SelfTestResult>& results) {
  Tree cases = Tree::list();
  for (const SelfTestResult& result : results) {
    Tree row = Tree::table({{"name", result.name},
                            {"error", result.error},
                            {"tolerance", result.tolerance},
                            {"passed", result.passed()}});
    if (!result.passed()) row.set("problem", result.problem);
    cases.push(std::move(row));
  }
  return Tree::table({{"passed", std::ranges::all_of(results, &SelfTestResult::passed)},
                      {"summary", selftest::summarise(results)},
                      {"cases", cases}});
}

}  // namespace convoy
