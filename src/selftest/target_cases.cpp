// The rows for standardising targets, and for losses whose targets may be missing.
#include <cmath>

#include "convoy/base/hash.h"
#include "convoy/ops/losses.h"
#include "convoy/ops/targets.h"
#include "table.h"

namespace convoy::selftest {
namespace {

/// Targets from 0 to 1, of which about a third are missing.
Input sparse_targets(const Shape& shape) {
  Input input{.type = {shape}};
  for (int64_t i = 0; i < element_count(shape); ++i) {
    const uint64_t bits = hash64(case_seed, i);
    input.listed.push_back(bits % 3 == 0 ? NAN : static_cast<float>(bits % 64) / 64);
  }
  return input;
}

void add_masked_loss_cases(Table& t, int64_t n) {
  using Kind = ops::PointLossKind;
  const std::vector<Input> inputs{floats({3, n}, -2, 3), labels({3}, 4), sparse_targets({3, n})};
  const auto loss = [&](const char* name, Kind kind, const char* function, const char* more = "") {
    t.op(fmt::format("loss {} with missing targets", name), inputs,
         ops::point_loss(kind, 0.25F, 0, 0.75F),
         fmt::format("F.{}(a[(k := (b >= 0)[:, None] & ~c.isnan())], c[k], reduction='sum'{}) / 4",
                     function, more));
  };
  loss("l1", Kind::absolute, "l1_loss");
  loss("l2", Kind::square, "mse_loss");
  loss("huber", Kind::huber, "huber_loss", ", delta=0.75");
  loss("bce", Kind::logistic, "binary_cross_entropy_with_logits");
  t.op("known_shares", {inputs[2], inputs[1]}, ops::known_shares(),
       "(~a.isnan()).double().mean(1)[b >= 0].sum()");
}

}  // namespace

void add_target_cases(Table& t) {
  for (const int64_t n : {8, 21}) add_masked_loss_cases(t, n);
  for (const Shape& x : {Shape{5, 16}, Shape{2, 3, 7, 3}, Shape{3, 4, 5, 1}}) {
    const std::vector<Input> inputs{constants(x, -4, 4), constants({2, x.back()}, 0.25, 2)};
    t.op("standardise", inputs, ops::standardise(), "(a - b[0]) / b[1]");
    t.op("unstandardise", inputs, ops::unstandardise(), "a * b[1] + b[0]");
  }
}

}  // namespace convoy::selftest
