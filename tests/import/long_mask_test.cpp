// The constant masks of long sequences.
#include "sketch.h"

namespace convoy::aten {
namespace {

/// Attention that hides the keys from `diagonal` on, as nn.Transformer's own mask does from 1.
Sketch masked_attention(const Shape& shape, int diagonal) {
  const Shape square(2, shape[2]);
  Sketch net(shape);
  std::string mask = net.add("full", {{"size", square}, {"fill_value", -HUGE_VAL}}, square);
  mask = net.add("triu", {{"self", mask}, {"diagonal", diagonal}}, square);
  const Shape each{shape[0], 1, shape[2], shape[2]};
  mask = net.add("expand", {{"self", mask}, {"size", each}}, each);
  net.add("scaled_dot_product_attention",
          {{"query", "x"}, {"key", "x"}, {"value", "x"}, {"attn_mask", mask}}, shape);
  return net;
}

}  // namespace

TEST_CASE("a causal mask is never written out") {
  const Shape shape{2, 1, 32768, 2};
  Bench bench;
  masked_attention(shape, 1).pass(bench, counting(shape));
  CHECK(is_among("attention", bench.ops()));
  CHECK(bench.graph.folded_values < 20 * shape[2]);
}

TEST_CASE("another mask is written out, and counts towards the plan") {
  const Shape shape{2, 1, 100, 2};
  Bench bench;
  masked_attention(shape, 2).pass(bench, counting(shape));
  CHECK_FALSE(is_among("attention", bench.ops()));
  CHECK(bench.graph.folded_values > shape[2] * shape[2]);
}

}  // namespace convoy::aten
