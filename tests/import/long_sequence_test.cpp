// The constant masks and tables of long sequences.
#include "import/idioms.h"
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

TEST_CASE("layers share a rotary table only if they have the same waves") {
  const Shape shape{2, 1, 5, 4};
  Sketch net(shape);
  const auto waves_from = [&](int start) {
    const std::string places = net.add("arange", {{"start", start}, {"end", start + 5}}, {5});
    const std::string column = net.add("unsqueeze", {{"self", places}, {"dim", 1}}, {5, 1});
    return net.add("expand", {{"self", column}, {"size", Shape{5, 4}}}, {5, 4});
  };
  const std::string first = waves_from(0);
  std::string y = "x";
  for (const std::string& sines : {first, waves_from(1), first}) {
    y = net.add(rotary_op, {{"input", y}, {"cos", first}, {"sin", sines}}, shape);
  }
  Bench bench;
  net.pass(bench, counting(shape));
  CHECK(std::ranges::count(bench.ops(), "rotary") == 3);
  CHECK(bench.graph.variables.size() == 2);
}

}  // namespace convoy::aten
