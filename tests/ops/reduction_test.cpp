// Reductions at the sizes where their trees have many lanes and several parts, which the op table's
// cases are too small to reach.
#include <cmath>
#include <random>

#include "convoy/engine/cpu.h"
#include "convoy/ops/losses.h"
#include "convoy/ops/ops.h"
#include "support/catch.h"
#include "support/engine_under_test.h"
#include "support/guarded_run.h"

using namespace convoy;

namespace {

std::vector<float> normal_numbers(int64_t count, float mean, float deviation) {
  std::mt19937 generator(count);
  std::normal_distribution<float> draw(mean, deviation);
  std::vector<float> numbers(count);
  for (float& number : numbers) number = draw(generator);
  return numbers;
}

/// One op on given inputs.
struct Reduced {
  Program program;
  std::vector<std::pair<ValueId, std::vector<float>>> floats;
  std::vector<int32_t> labels;
  ValueId label_input = no_value;

  ValueId input(const Shape& shape, std::vector<float> numbers) {
    return floats.emplace_back(program.feed("x", {shape}), std::move(numbers)).first;
  }

  ValueId filled(int64_t count, float value) { return input({count}, std::vector(count, value)); }

  /// Checks on the way that every instruction set and thread count gives the same bits.
  std::vector<std::vector<float>> results(const ValueIds& outputs) const {
    const auto run_on = [&](std::unique_ptr<Engine> engine) {
      GuardedRun run(program, std::move(engine));
      for (const auto& [id, numbers] : floats) run.set(id, numbers);
      if (label_input != no_value) run.set(label_input, labels);
      run.run();
      CHECK(run.guards_intact());
      std::vector<std::vector<float>> all;
      for (const ValueId id : outputs) all.push_back(run.get(id));
      return all;
    };
    auto found = run_on(engine_under_test());
    for (const std::string& instruction_set : cpu_instruction_sets()) {
      const auto other = run_on(make_cpu_engine(3, instruction_set));
      for (size_t i = 0; i < found.size(); ++i) CHECK(same_bits(found[i], other[i]));
    }
    return found;
  }

  int64_t passes() const {
    return std::ranges::count_if(
        measure_commands(program, cpu_model()),
        [](const Command& command) { return std::holds_alternative<ReduceCommand>(command); });
  }
};

struct Statistics {
  double mean = 0;
  double variance = 0;
};

Statistics statistics_of(const float* first, int64_t count, int64_t stride) {
  Statistics all;
  const auto share = 1 / static_cast<double>(count);
  for (int64_t i = 0; i < count; ++i) all.mean += share * first[i * stride];
  for (int64_t i = 0; i < count; ++i)
    all.variance += share * std::pow(first[i * stride] - all.mean, 2);
  return all;
}

void check_batch_norm(int64_t rows, int64_t channels, const std::vector<float>& x,
                      double tolerance) {
  INFO(rows << 'x' << channels);
  Reduced op;
  const ValueIds outputs = op.program.apply_all(
      ops::batch_norm(1e-5F),
      {op.input({rows, channels}, x), op.filled(channels, 1), op.filled(channels, 0)});
  const auto found = op.results({outputs[1], outputs[2], outputs[0]});
  for (int64_t c = 0; c < channels; ++c) {
    const Statistics exact = statistics_of(&x[c], rows, channels);
    CHECK(std::abs(found[0][c] - exact.mean) <
          1e-6 * (std::abs(exact.mean) + std::sqrt(exact.variance)));
    CHECK(std::abs(found[1][c] / exact.variance - 1) < tolerance);
  }
}

}  // namespace

TEST_CASE("a mean and a variance down columns are right at any size") {
  for (const int64_t channels : {1, 3, 8, 20, 64, 72, 521}) {
    for (const int64_t rows : {7, 17, 100, 1023, 4099}) {
      check_batch_norm(rows, channels, normal_numbers(rows * channels, 1, 2), 2e-6);
    }
  }
  check_batch_norm(300001, 4, normal_numbers(int64_t{300001} * 4, 1, 2), 2e-6);
}

TEST_CASE("the variance survives a large mean, and an outlier at the start") {
  constexpr int64_t rows = 50000;
  // The mean of squares would get no digit of this one.
  check_batch_norm(rows, 8, normal_numbers(rows * 8, 1e4, 1), 1e-4);
  std::vector<float> hot = normal_numbers(rows * 8, 0, 1);
  std::fill_n(hot.begin(), 8, 1e6F);
  // The one lane that starts at the outlier loses four bits, since it has 16 items.
  check_batch_norm(rows, 8, hot, 16 * 1e-6);
}

TEST_CASE("a mean and a variance along rows are right at any length") {
  for (const int64_t length : {2, 5, 16, 33, 100, 768, 4100, 40000, 70001}) {
    INFO(length);
    const int64_t rows = length > 1000 ? 2 : 37;
    const std::vector<float> x = normal_numbers(rows * length, 3, 2);
    Reduced op;
    const ValueIds outputs = op.program.apply_all(
        ops::layer_norm(0),
        {op.input({rows, length}, x), op.filled(length, 1), op.filled(length, 0)});
    CHECK(op.passes() == (length > 32768 ? 2 : 1));
    const auto found = op.results({outputs[1], outputs[2]});
    for (int64_t row = 0; row < rows; ++row) {
      const Statistics exact = statistics_of(&x[row * length], length, 1);
      CHECK(std::abs(found[0][row] - exact.mean) < 2e-6);
      CHECK(std::abs(found[1][row] * std::sqrt(exact.variance) - 1) < 2e-6);
    }
  }
}

TEST_CASE("cross-entropy is right for any number of classes, with ties and impossible classes") {
  for (const int32_t classes : {3, 10, 65, 1000, 50257}) {
    INFO(classes);
    constexpr int64_t rows = 4;
    std::vector<float> logits = normal_numbers(rows * classes, 50, 3);
    Reduced op;
    op.labels = {0, classes - 1, classes / 2, 1};
    // The first and the last class tie for the lead in two rows, where only the first is correct.
    for (const int64_t row : {0, 1}) logits[row * classes] = logits[(row + 1) * classes - 1] = 70;
    std::fill_n(logits.begin() + int64_t{2} * classes, classes / 2, -INFINITY);
    logits[2 * classes + classes / 2] = 71;
    logits[3 * classes + 1] = 30;
    op.label_input = op.program.feed("labels", {{rows}, DType::i32});
    const ValueIds outputs = op.program.apply_all(
        ops::cross_entropy(), {op.input({rows, classes}, logits), op.label_input});
    const auto found = op.results({outputs[0], outputs[ops::CrossEntropyOutput::correct]});
    CHECK(found[1] == std::vector<float>{1, 0, 1, 0});
    for (int64_t row = 0; row < rows; ++row) {
      double total = 0;
      for (int64_t c = 0; c < classes; ++c) total += std::exp(double{logits[row * classes + c]});
      const double exact = std::log(total) - logits[row * classes + op.labels[row]];
      CHECK(std::abs(found[0][row] - exact) < 5e-7 * (1 + exact));
    }
  }
}
