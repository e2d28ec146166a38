// Runs every row of src/selftest/cases.cpp through every kind of check.
#include <algorithm>
#include <set>

#include "convoy/engine/cpu.h"
#include "convoy/kernels/all.h"
#include "convoy/selftest/cases.h"
#include "convoy/selftest/selftest.h"
#include "support/catch.h"
#include "support/engine_under_test.h"
#include "support/guarded_run.h"

using namespace convoy;
using selftest::Case;
using selftest::CaseProgram;

namespace {

/// The large cases reach paths that only large tensors take. They sum more terms, and would make
/// finite differences slow.
bool is_small(const CaseProgram& built) {
  return std::ranges::all_of(built.inputs(),
                             [](const auto& input) { return input.elements.size() <= 2500; });
}

GuardedRun run_guarded(const CaseProgram& built, std::unique_ptr<Engine> engine) {
  GuardedRun run(built.program(), std::move(engine));
  for (const auto& input : built.inputs()) run.set(input.value, built.bytes_of(input));
  run.run();
  return run;
}

/// Calls check(row, program, type) in fp32, and in each 16-bit type that the row can use. The
/// inputs are those of fp32, so the 16-bit programs have to round them.
template <class Check>
void for_each_case_and_precision(Check check) {
  for (const Case& row : selftest::all_cases()) {
    const CaseProgram wide(row);
    for (const DType type : {DType::f32, DType::bf16, DType::f16}) {
      if (is_half(type) && !wide.has_half_form()) continue;
      INFO(row.name << " in " << name_of(type));
      CaseProgram built = wide;
      if (is_half(type)) built.mix_precision(type);
      check(row, built, type);
    }
  }
}

ValueId output_of(const CaseProgram& built, const std::string& name) {
  return std::ranges::find(built.program().outputs(), name, &Output::name)->value;
}

/// The slopes of sum(y * dy) along one element of an input, a small step below it and above it.
std::array<double, 2> slopes_at(const CaseProgram& built, GuardedRun& run,
                                const CaseProgram::Given& input, size_t element,
                                const std::vector<float>& y) {
  const std::vector<float>& dy = built.inputs().back().elements;
  std::array<double, 2> slopes{};
  for (size_t side = 0; side < 2; ++side) {
    std::vector<float> moved = input.elements;
    moved[element] += side == 0 ? -0x1p-9F : 0x1p-9F;
    run.set(input.value, moved);
    run.run();
    const std::vector<float> moved_y = run.get(output_of(built, "y"));
    for (size_t i = 0; i < y.size(); ++i) slopes[side] += (double{moved_y[i]} - y[i]) * dy[i];
    slopes[side] /= moved[element] - input.elements[element];
  }
  run.set(input.value, input.elements);
  return slopes;
}

struct SlopeTally {
  int elements = 0;
  int kinks = 0;
};

void check_by_differences(const CaseProgram& built, GuardedRun& run,
                          const CaseProgram::Given& input, SlopeTally& tally) {
  run.run();
  const std::vector<float> y = run.get(output_of(built, "y"));
  const std::vector<float> gradient =
      run.get(output_of(built, selftest::gradient_name(input.name)));
  const double allowed = 2e-3 * std::max(std::ranges::max(gradient), -std::ranges::min(gradient));
  for (size_t i = 0; i < gradient.size(); i += 1 + gradient.size() / 97) {
    const auto [below, above] = slopes_at(built, run, input, i, y);
    ++tally.elements;
    if (std::abs((below + above) / 2 - gradient[i]) < allowed) continue;
    // One of the steps may have crossed a kink, as of a ReLU. The other must then be right.
    ++tally.kinks;
    INFO("element " << i << " of " << input.name << ": " << gradient[i] << ", where the slopes are "
                    << below << " and " << above);
    CHECK(std::min(std::abs(below - gradient[i]), std::abs(above - gradient[i])) < allowed);
  }
}

template <class... Kernels>
std::multiset<std::string> names_of(kernels::KernelList<Kernels...> /*list*/) {
  return {Kernels::name...};
}

}  // namespace

TEST_CASE("ops match PyTorch, with room to spare") {
  const std::vector<Case> rows = selftest::all_cases();
  const auto results = run_self_test(*engine_under_test(), *make_cpu_engine(1), false);
  REQUIRE(results.size() == rows.size());
  std::set<uint32_t> keys;
  for (size_t i = 0; i < rows.size(); ++i) {
    INFO(rows[i].name << ": " << results[i].problem);
    CHECK(results[i].passed());
    // Other hardware needs room to round differently.
    CHECK(results[i].error < results[i].tolerance / 4);
    if (is_small(CaseProgram(rows[i]))) CHECK(results[i].error < 3e-6);
    CHECK(keys.insert(rows[i].key()).second);
  }
}

// These checks share their runs, which are slow on the simulated GPU.
TEST_CASE(
    "in each precision, ops write only their outputs, stay near fp32, and repeat their bits") {
  std::vector<float> wide_y;
  for_each_case_and_precision([&](const Case& row, const CaseProgram& built, DType type) {
    if (built.has_products() && !is_small(built)) return;  // These would take most of the time.
    GuardedRun run = run_guarded(built, engine_under_test());
    CHECK(run.guards_intact());
    for (const auto& input : built.inputs()) {
      if (row.writes_inputs || built.program().type(input.value).dtype != DType::f32) continue;
      CHECK(same_bits(run.get(input.value), input.elements));
    }

    // Rounding can change which element wins a pool, so gradients are left to the self-test, whose
    // inputs are exact.
    const std::vector<float> y = run.get(output_of(built, "y"));
    if (type == DType::f32) {
      wide_y = y;
    } else {
      CHECK(relative_error(y, wide_y) < (type == DType::bf16 ? 0x1p-5 : 0x1p-8));
    }

    // Instruction sets, threads and engines change no bit, except that each engine has its own
    // library for convolutions and matrix products.
    if (on_gpu() && built.has_products()) return;
    for (const std::string& instruction_set : cpu_instruction_sets()) {
      GuardedRun other = run_guarded(built, make_cpu_engine(3, instruction_set));
      for (const Output& output : built.program().outputs()) {
        INFO(output.name << " on " << instruction_set);
        CHECK(same_bits(other.get(output.value), run.get(output.value)));
      }
      CHECK(other.guards_intact());
    }
  });
}

TEST_CASE("gradients match finite differences") {
  SlopeTally tally;
  for (Case row : selftest::all_cases()) {
    INFO(row.name);
    row.is_coarse = false;  // A tie is a kink.
    const CaseProgram built(row);
    if (!is_small(built) || built.inputs().back().name != "dy") continue;
    GuardedRun run = run_guarded(built, engine_under_test());
    for (const auto& input : built.inputs()) {
      if (input.has_gradient) check_by_differences(built, run, input, tally);
    }
  }
  CHECK(tally.elements > 3000);
  CHECK(tally.kinks < tally.elements / 100);
}

TEST_CASE("the table reaches every kernel and every kind of command") {
  std::multiset<std::string> unreached = names_of(kernels::AllKernels());
  unreached.insert({"sgd", "adam", "rmsprop"});
  CHECK(std::set(unreached.begin(), unreached.end()).size() == unreached.size());
  std::set<size_t> kinds;
  std::set<std::pair<ConvPass, size_t>> convolutions;
  for_each_case_and_precision([&](const Case& /*row*/, const CaseProgram& built, DType /*type*/) {
    for (const Command& command : measure_commands(built.program(), cpu_model())) {
      kinds.insert(command.index());
      if (const char* name = kernel_name(command)) unreached.erase(name);
      if (const auto* conv = std::get_if<ConvCommand>(&command)) {
        convolutions.emplace(conv->pass, conv->shape.axes.size());
      }
    }
  });
  CHECK_THAT(join({unreached.begin(), unreached.end()}), Catch::Matchers::Equals(""));
  CHECK(kinds.size() == std::variant_size_v<Command::variant>);
  CHECK(convolutions.size() == 6);  // three passes, in 2-D and in 3-D
}
