#include "convoy/selftest/selftest.h"

#include <algorithm>
#include <set>

#include "cases.h"

namespace convoy {
namespace {

constexpr size_t most_failures_named = 5;

selftest::Cases all_cases() {
  using namespace selftest;
  Cases cases;
  for (const auto add :
       {add_product_cases, add_batch_norm_cases, add_group_norm_cases, add_pool_cases,
        add_axis_mix_cases, add_sequence_cases, add_elementwise_cases, add_layout_cases,
        add_loss_cases, add_image_cases, add_augment_cases, add_update_cases}) {
    add(cases);
  }
  return cases;
}

std::string summarise(const std::vector<SelfTestResult>& results) {
  std::vector<std::string> failures;
  double worst = 0;
  for (const SelfTestResult& result : results) {
    if (!result.passed())
      failures.push_back(fmt::format("\n  {}: {}", result.name, result.problem));
    worst = std::max(worst, result.error);
  }
  const size_t failed = failures.size();
  if (failed == 0) {
    return fmt::format("{} cases passed, worst error {}", results.size(),
                       selftest::format_error(worst));
  }
  if (failed > most_failures_named) {
    failures.resize(most_failures_named);
    failures.push_back(fmt::format("\n  and {} more", failed - most_failures_named));
  }
  return fmt::format("{} of {} cases FAILED{}", failed, results.size(), join(failures, ""));
}

SelfTestResult run_case(const selftest::Case& test, selftest::Trial trial, double tolerance) {
  return selftest::attempt(test.name, tolerance, [&](SelfTestResult& result) {
    test.set_up(trial);
    trial.run(result);
  });
}

}  // namespace

double selftest::tolerance_of(Arithmetic arithmetic, DType storage, bool tf32) {
  // Inputs are exact. A result is rounded up to twice, and this allows four times.
  if (is_half(storage)) return storage == DType::bf16 ? 0x1p-6 : 0x1p-9;
  if (arithmetic == Arithmetic::kernels) return 5e-6;
  // Rounding operands to TF32 costs about 3e-4 and cutting them off 1e-3. fp32 libraries stay far
  // below that, although Winograd's algorithms lose a digit or two.
  return tf32 ? 4e-3 : 5e-5;
}

std::vector<SelfTestResult> run_self_test(Engine& engine, bool tf32) {
  selftest::Workspace workspace(engine);
  std::vector<SelfTestResult> results;
  for (const selftest::Case& test : all_cases()) {
    results.push_back(
        run_case(test, {engine, workspace}, tolerance_of(test.arithmetic, DType::f32, tf32)));
  }
  return results;
}

std::vector<SelfTestResult> run_half_self_test(Engine& engine, DType half_type) {
  const std::set<std::string> ops{"conv",       "dense",    "batch_norm",   "norm_relu_pool",
                                  "max_pool",   "avg_pool", "sum_rows",     "relu",
                                  "leaky_relu", "add",      "norm_rectify", "global_avg_pool"};
  const double tolerance = tolerance_of(selftest::Arithmetic::library, half_type, false);
  selftest::Workspace workspace(engine);
  std::vector<SelfTestResult> results;
  for (const selftest::Case& test : all_cases()) {
    if (!ops.contains(split(test.name, ' ')[0])) continue;
    results.push_back(run_case(test, {engine, workspace, half_type}, tolerance));
    results.back().name += fmt::format(" in {}", name_of(half_type));
  }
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
                      {"summary", summarise(results)},
                      {"cases", cases}});
}

}  // namespace convoy
