// The rows for ops/tensor.h.
#include "convoy/ops/elementwise.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/positions.h"
#include "table.h"

namespace convoy::selftest {
namespace {

void add_view_cases(Table& t) {
  t.op("permute", {floats({2, 5, 3, 8})}, ops::permute({0, 2, 1, 3}), "a.permute(0, 2, 1, 3)");
  t.op("permute in blocks", {floats({2, 21, 19})}, ops::permute({0, -1, 1}), "a.permute(0, 2, 1)");
  t.op("permute", {floats({2, 3, 2, 2, 3, 2, 2, 2, 2})}, ops::permute({8, 7, 6, 5, 4, 3, 2, 1, 0}),
       "a.permute(8, 7, 6, 5, 4, 3, 2, 1, 0)");
  t.op("expand", {floats({3, 1, 8})}, ops::expand({2, 3, 5, 8}), "a.expand(2, 3, 5, 8)");
  t.op("expand", {floats({1, 3, 1})}, ops::expand({2, 3, 21}), "a.expand(2, 3, 21)");
  t.op("slice with a step", {floats({3, 9, 5})}, ops::slice(1, {1, 8}, 3), "a[:, 1:8:3]");
  t.op("slice with a step", {floats({3, 43})}, ops::slice(-1, {2, 43}, 2), "a[:, 2::2]");
  t.op("select", {floats({3, 4, 16})}, ops::select(1, -1), "a[:, -1]");
  t.op("concat along time", {floats({3, 1, 16}), floats({3, 4, 16})}, ops::concat(1),
       "torch.cat([a, b], 1)");
  t.ops(
      "concat of many", {floats({3, 5})},
      [](Builder& b, const ValueIds& in) {
        // The last part is beyond the inputs that may come in 16 bits.
        ValueIds parts;
        for (int64_t i = 0; i < 32; ++i) parts.push_back(b.apply(ops::fill({1, 5}, 0.5F), {}));
        parts.insert(parts.begin(), in[0]);
        return b.apply(ops::concat(0), parts);
      },
      "torch.cat([a, torch.full((32, 5), 0.5)])");
}

void add_reduction_cases(Table& t) {
  const Input x = floats({3, 4, 5, 24});
  t.op("sum over the last axis", {x}, ops::sum({-1}), "a.sum(-1)");
  t.op("sum over axes apart", {x}, ops::sum({0, 2}, true), "a.sum((0, 2), keepdim=True)");
  t.op("mean over axes apart", {x}, ops::mean({1, 3}), "a.mean((1, 3))");
  t.op("mean over all axes", {floats({3, 7, 5}, 0, 1)}, ops::mean({}), "a.mean()");
  t.op("sum_to", {floats({2, 3, 4, 1, 5, 2})}, ops::sum_to({3, 1, 1, 5, 1}),
       "a.sum_to_size(3, 1, 1, 5, 1)");
  t.op("amax over the last axis", {x}, ops::amax({3}), "a.amax(3)").is_coarse = true;
  t.op("amin over axes apart", {x}, ops::amin({0, 2}), "a.amin((0, 2))").is_coarse = true;
}

void add_matmul_cases(Table& t) {
  t.op("matmul", {floats({3, 5, 7}), floats({3, 7, 4})}, ops::matmul(), "a @ b");
  t.op("matmul that broadcasts", {floats({2, 1, 7, 5}), floats({3, 4, 7})}, ops::matmul(true, true),
       "a.mT @ b.mT");
  t.op("matmul by one matrix", {floats({2, 3, 5, 7}), floats({4, 7})}, ops::matmul(false, true),
       "a @ b.T");
  t.op("matmul of one matrix", {floats({7, 5}), floats({3, 7, 4})}, ops::matmul(true), "a.T @ b");
  t.op("matmul by a vector", {floats({3, 5, 7}), floats({7})}, ops::matmul(), "a @ b");
  t.op("matmul of a vector", {floats({7}), floats({3, 7, 4})}, ops::matmul(), "a @ b");
}

void add_softmax_cases(Table& t) {
  t.op("softmax", {floats({2, 3, 48}, -3, 3)}, ops::softmax(-1), "a.softmax(-1)");
  t.op("softmax on an inner axis", {floats({2, 13, 9}, -3, 3)}, ops::softmax(1), "a.softmax(1)");
  t.op("log_softmax", {floats({3, 37}, -3, 3)}, ops::log_softmax(1), "a.log_softmax(1)");
  t.op("log_softmax on an inner axis", {floats({5, 2, 8}, -3, 3)}, ops::log_softmax(0),
       "a.log_softmax(0)");
}

/// Some are padding, which reads zero, and many repeat.
void add_indexing_cases(Table& t) {
  t.op("index_select", {floats({2, 5, 21}), labels({4, 3}, 5)}, ops::index_select(1),
       "a[:, b] * (b >= 0)[..., None]");
  t.op("gather", {floats({3, 4, 21}), labels({3, 6, 21}, 4)}, ops::gather(1),
       "a.gather(1, b.clamp(0)) * (b >= 0)");
  t.op("gather on the last axis", {floats({4, 9}), labels({4, 3}, 9)}, ops::gather(-1),
       "a.gather(-1, b.clamp(0)) * (b >= 0)");
}

void add_position_cases(Table& t) {
  using enum ops::Collision;
  t.op("scatter_add", {floats({3, 6, 21}), labels({3, 6, 21}, 4)}, ops::scatter(1, 4, add),
       "a.new_zeros(3, 5, 21).scatter_add(1, b + 1, a)[:, 1:]");
  t.op("scatter_add of rows", {floats({7, 24}), labels({7}, 3)}, ops::scatter(0, 3, add),
       "a.new_zeros(4, 24).index_add(0, b + 1, a)[1:]");
  t.op("scatter", {constants({4, 9}), labels({4, 9}, 5)}, ops::scatter(-1, 5, keep_last),
       "a.new_zeros(4, 6).scatter(1, b + 1, a)[:, 1:]");
  for (const int64_t length : {1, 13, 70}) {
    const bool descends = length == 70;
    const auto recipe = [descends](Builder& b, const ValueIds& in) {
      return b.apply(ops::to_float(), {b.apply(ops::argsort(descends), in)});
    };
    t.ops("argsort", {constants({3, length})}, recipe,
          descends ? "a.argsort(descending=True, stable=True)" : "a.argsort(stable=True)")
        .is_coarse = true;
  }
}

}  // namespace

void add_tensor_cases(Table& t) {
  add_view_cases(t);
  add_reduction_cases(t);
  add_matmul_cases(t);
  add_softmax_cases(t);
  add_indexing_cases(t);
  add_position_cases(t);
}

}  // namespace convoy::selftest
