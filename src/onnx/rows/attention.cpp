// Attention and rotary positions, which opset 17 has no ops for.
#include <cmath>

#include "call.h"

namespace convoy::onnx {
namespace {

/// x[sample, position, head, feature] -> [sample, group, head of the group, position, feature], or
/// without the groups if they are 0.
Tensor by_heads(const Tensor& x, int64_t groups) {
  Tensor y = permute(x, {0, 2, 1, 3});
  if (groups == 0) return y;
  return reshape(y, {x.size(0), groups, x.size(2) / groups, x.size(1), x.size(3)});
}

/// [query, key], with -inf for the keys after each query. It takes no room in the file.
Tensor causal_bias(Draft& draft, int64_t queries, int64_t keys) {
  const Tensor hidden = full(draft, {queries, keys}, -INFINITY);
  const std::string above = draft.constant(Type::i64, {}, bytes_of(Integers{1}));
  return hidden.like(draft.add("Trilu", {hidden.name, above}), hidden.shape);
}

Tensor attention_row(Call& call) {
  const Tensor q = call.input(0);
  const Tensor k = call.input(1);
  const int64_t groups = k.size(2) < q.size(2) ? k.size(2) : 0;
  const float scale = call.real("scale", 1 / std::sqrt(static_cast<float>(q.size(3))));
  Tensor scores = matmul(by_heads(q, groups), transposed(by_heads(k, groups))) * scale;
  if (call.flag("causal")) scores = scores + causal_bias(call.draft, q.size(1), k.size(1));
  const Tensor weights = along("Softmax", scores, -1);
  const Tensor y = matmul(weights, by_heads(call.input(2), groups));
  return permute(reshape(y, {q.size(0), q.size(2), q.size(1), y.size(-1)}), {0, 2, 1, 3});
}

Tensor rotary_row(Call& call) {
  const Tensor x = call.input(0);
  const int64_t half = x.size(3) / 2;
  const Tensor table = reshape(slice(call.input(1), 0, {0, x.size(1)}), {x.size(1), 1, 2 * half});
  const auto half_of = [&](const Tensor& whole, int64_t i) {
    return slice(whole, -1, {i * half, (i + 1) * half});
  };
  const Tensor cosines = half_of(table, 0);
  const Tensor sines = half_of(table, 1);
  const Tensor kept = x * concat({cosines, cosines}, -1);
  const Tensor swapped = concat({half_of(x, 1), half_of(x, 0)}, -1);
  return kept + swapped * concat({map("Neg", {sines}), sines}, -1);
}

}  // namespace

Rows attention_rows() {
  return {{"attention", attention_row}, {"rotary", rotary_row}};
}

}  // namespace convoy::onnx
