// The rows for ops/tensor.h.
#include "convoy/ops/ops.h"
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

}  // namespace

void add_tensor_cases(Table& t) {
  add_view_cases(t);
  add_reduction_cases(t);
}

}  // namespace convoy::selftest
