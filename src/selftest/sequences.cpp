// Tokens, recurrent layers and their state.
#include "convoy/ops/sequences.h"

#include <array>
#include <bit>
#include <cmath>

#include "cases.h"
#include "formula.h"

namespace convoy::selftest {
namespace {

void check_embedding(OpTrial& trial, int64_t columns) {
  const std::vector<int32_t> tokens = scattered_tokens(12, 5);
  const Operand table = trial.operand({7, columns});
  const ValueId y = trial.program().apply(ops::embedding(),
                                          {trial.constant({{3, 4}, DType::i32}, tokens), table.id});
  expect_formula(trial, y, {table}, [&](const std::vector<Numbers>& in) {
    return numbers_from(12 * columns, [&](int64_t i) {
      const int32_t token = tokens[i / columns];
      return token < 0 ? 0 : in[0][token * columns + i % columns];
    });
  });
}

void check_discount(OpTrial& trial, int64_t columns) {
  const Operand x = trial.operand({3, columns});
  const ValueId tokens =
      trial.constant({{3, 2}, DType::i32}, std::vector<int32_t>{4, 0, 2, -1, -1, -1});
  const Numbers scales{1, 2, 0};
  expect_formula(trial, trial.program().apply(ops::discount_padding(), {x.id, tokens}), {x},
                 [&](const std::vector<Numbers>& in) {
                   return numbers_from(x.size(),
                                       [&](int64_t i) { return in[0][i] * scales[i / columns]; });
                 });
}

/// From bytes at an odd place in their rows, by way of floats and labels.
void check_one_hot(OpTrial& trial) {
  const std::vector<int32_t> labels = scattered_tokens(9, 5);
  std::vector<uint8_t> rows;
  for (const int32_t label : labels) {
    const auto stored = std::bit_cast<std::array<uint8_t, 4>>(static_cast<float>(label + 1));
    rows.push_back(0xab);
    rows.insert(rows.end(), stored.begin(), stored.end());
  }
  Program& program = trial.program();
  ValueId y =
      program.apply(ops::field(1, {1}, DType::f32), {trial.constant({{9, 5}, DType::u8}, rows)});
  y = program.apply(ops::one_hot(5), {program.apply(ops::to_labels(), {y})});
  trial.expect("y", y, numbers_from(45, [&](int64_t i) { return labels[i / 5] == i % 5 ? 1 : 0; }));
}

double logistic_of(double x) {
  return 1 / (1 + std::exp(-x));
}

/// One sample's step. `input` and `hidden` are the two parts of the gates.
void step_cell(ops::Cell cell, const double* input, const Numbers& hidden, Numbers& state) {
  const int64_t units = std::ssize(state) / ops::sizes_of(cell).state_parts;
  for (int64_t u = 0; u < units; ++u) {
    const auto sum = [&](int gate) { return input[gate * units + u] + hidden[gate * units + u]; };
    if (cell == ops::Cell::lstm) {
      double& c = state[units + u];
      c = logistic_of(sum(1)) * c + logistic_of(sum(0)) * std::tanh(sum(2));
      state[u] = logistic_of(sum(3)) * std::tanh(c);
    } else {
      const double fresh =
          std::tanh(input[2 * units + u] + logistic_of(sum(0)) * hidden[2 * units + u]);
      state[u] = std::lerp(fresh, state[u], logistic_of(sum(1)));
    }
  }
}

void check_recurrent(OpTrial& trial, ops::Cell cell, int64_t units, int64_t samples,
                     int64_t length) {
  const int64_t width = ops::sizes_of(cell).gates * units;
  const int64_t columns = ops::sizes_of(cell).state_parts * units;
  const Operand gates = trial.operand({samples, length, width});
  const Operand weight = trial.operand({width, units});
  const Operand bias = trial.operand({width});
  const Numbers start = trial.draw(samples * columns, -1, 1);
  const ValueId first =
      trial.constant({{samples, columns}}, std::vector<float>(start.begin(), start.end()));
  const ValueIds outputs =
      trial.program().apply_all(ops::recurrent(cell), {gates.id, first, weight.id, bias.id});

  Numbers last;
  const Formula formula = [&](const std::vector<Numbers>& in) {
    Numbers y;
    last.clear();
    for (int64_t n = 0; n < samples; ++n) {
      Numbers state(start.begin() + n * columns, start.begin() + (n + 1) * columns);
      for (int64_t time = 0; time < length; ++time) {
        Numbers hidden = in[2];
        for (int64_t i = 0; i < width * units; ++i)
          hidden[i / units] += in[1][i] * state[i % units];
        step_cell(cell, &in[0][(n * length + time) * width], hidden, state);
        y.insert(y.end(), state.begin(), state.begin() + units);
      }
      last.insert(last.end(), state.begin(), state.end());
    }
    return y;
  };
  formula({gates.numbers, weight.numbers, bias.numbers});
  trial.expect("the last state", outputs[1], last);
  expect_formula(trial, outputs[0], {gates, weight, bias}, formula);
}

void check_kept_state(OpTrial& trial, int64_t columns) {
  const int64_t first = trial_slot.first_sample * columns;
  const int64_t batch = trial_slot.first_sample + 5;
  const Operand kept = trial.operand({batch, columns});
  Program& program = trial.program();
  const ValueId slot = trial.slot_info();
  const ValueId own = program.apply(ops::recall_state(2, trial_slot.step + 1), {kept.id, slot});
  trial.expect("a fresh start",
               program.apply(ops::recall_state(2, trial_slot.step), {kept.id, slot}),
               Numbers(2 * columns));
  trial.expect("its place", program.apply(ops::place_state(batch), {own, slot}),
               numbers_from(kept.size(), [&](int64_t i) {
                 return i >= first && i < first + 2 * columns ? kept[i] : 0;
               }));
}

}  // namespace

void add_sequence_cases(Cases& cases) {
  for (const int64_t width : {8, 5}) {
    cases.push_back(op_case(fmt::format("embedding {}", width), check_embedding, width));
    cases.push_back(op_case(fmt::format("discount_padding {}", width), check_discount, width));
    cases.push_back(op_case(fmt::format("state {}", width), check_kept_state, width));
    for (const ops::Cell cell : {ops::Cell::lstm, ops::Cell::gru}) {
      const std::string name = fmt::format("{} {}", ops::recurrent(cell)->name(), width);
      cases.emplace_back(op_case(name, check_recurrent, cell, width, 2, 4)).arithmetic =
          Arithmetic::library;
    }
  }
  // A GPU's scan takes this in several blocks, which must wait for each other.
  cases.emplace_back(op_case("gru 9 of 17 samples", check_recurrent, ops::Cell::gru, 9, 17, 2))
      .arithmetic = Arithmetic::library;
  cases.push_back(op_case("one_hot", check_one_hot));
}

}  // namespace convoy::selftest
