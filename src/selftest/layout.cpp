// Ops that only move elements.
#include "cases.h"
#include "convoy/ops/unpacking.h"

namespace convoy::selftest {
namespace {

/// Element i of `x` moves to destination(i) of `y`, and its gradient comes back from there.
void expect_moves(OpTrial& trial, const Operand& x, const Operand& dy, Numbers& y,
                  const std::function<int64_t(int64_t)>& destination) {
  Numbers dx(x.size());
  for (int64_t i = 0; i < x.size(); ++i) {
    y[destination(i)] = x[i];
    dx[i] = dy[destination(i)];
  }
  trial.expect_gradient("dx", x, std::move(dx));
}

void check_flatten(OpTrial& trial, const Shape& shape) {
  const Operand x = trial.operand(shape);
  const ValueId result = trial.program().apply(ops::flatten(), {x.id});
  const int64_t channels = shape.back();
  const int64_t positions = x.size() / (shape[0] * channels);
  Numbers y(x.size());
  expect_moves(trial, x, trial.differentiate(result), y, [&](int64_t i) {
    const int64_t row = i / channels;
    return (row / positions * channels + i % channels) * positions + row % positions;
  });
  trial.expect("y", result, std::move(y));
}

void check_concat(OpTrial& trial, const Shape& widths) {
  std::vector<Operand> parts;
  ValueIds inputs;
  int64_t total = 0;
  for (const int64_t width : widths) {
    inputs.push_back(parts.emplace_back(trial.operand({3, 5, 7, width})).id);
    total += width;
  }
  const ValueId result = trial.program().apply(ops::concat(), inputs);
  const Operand dy = trial.differentiate(result);
  Numbers y(dy.size());
  int64_t first = 0;
  for (size_t part = 0; part < parts.size(); first += widths[part++]) {
    expect_moves(trial, parts[part], dy, y,
                 [&](int64_t i) { return i / widths[part] * total + first + i % widths[part]; });
  }
  trial.expect("y", result, std::move(y));
}

/// `shape` is [out, in, kernel...].
void check_unpacking(OpTrial& trial, const Shape& shape) {
  const Numbers drawn = trial.draw(element_count(shape), -127, 127);
  const std::vector<int8_t> stored(drawn.begin(), drawn.end());
  const Operand scales = trial.operand({shape[0]});
  const ValueId wide = trial.program().apply(
      ops::dequantise(), {trial.constant({shape, DType::u8}, stored), scales.id});
  const int64_t row = std::ssize(stored) / shape[0];
  const int64_t taps = row / shape[1];
  Numbers y(stored.size());
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    y[i / row * row + i % taps * shape[1] + i % row / taps] = stored[i] * scales[i / row];
  }
  trial.expect("y", trial.program().apply(ops::filter_channels_last(), {wide}), std::move(y));
}

}  // namespace

void add_layout_cases(Cases& cases) {
  for (const Shape& x : {Shape{4, 6, 8, 16}, Shape{2, 3, 5, 7, 3}}) {
    cases.push_back(op_case(fmt::format("flatten {}", format_shape(x)), check_flatten, x));
  }
  cases.push_back(op_case("concat 16+8", check_concat, Shape{16, 8}));
  // The middle part's width suits vectors, but its place does not.
  cases.push_back(op_case("concat 3+8+2", check_concat, Shape{3, 8, 2}));
  cases.push_back(op_case("unpacking 6x5x3x2", check_unpacking, Shape{6, 5, 3, 2}));
}

}  // namespace convoy::selftest
