// tools/python/attention_fixtures.py has PyTorch's side of these rows.
#include "convoy/ops/attention.h"
#include "table.h"

namespace convoy::selftest {
namespace {

struct AttentionRow {
  std::string title;
  Shape q;  ///< [sample, query, head, feature].
  int64_t kv_heads;
  ops::AttentionOptions options;
  int64_t keys = 0;  ///< 0 for as many as queries.
  int position = 0;
};

void add_attention_row(Table& t, const AttentionRow& row) {
  const ops::AttentionOptions& options = row.options;
  const Shape k{row.q[0], row.keys != 0 ? row.keys : row.q[1], row.kv_heads, row.q[3]};
  const auto draw = options.takes_position ? constants : floats;
  std::vector<Input> inputs{draw(row.q, -2, 2), draw(k, -1, 1), draw(k, -1, 1)};
  std::string arguments = fmt::format("causal={}", options.is_causal ? "True" : "False");
  if (options.scale) arguments += fmt::format(", scale={}", *options.scale);
  if (options.masks_padding) {
    inputs.push_back(labels({k[0], k[1]}, 9));
    arguments += ", tokens=d";
  }
  if (options.takes_position) {
    inputs.push_back({.type = {{1}, DType::i32}, .listed = {static_cast<float>(row.position)}});
    arguments += fmt::format(", position={}", row.position);
  }
  if (options.dropout > 0) arguments += fmt::format(", dropout={}", options.dropout);

  const auto recipe = [options](Builder& builder, ValueIds in) {
    ops::AttentionOptions keyed = options;
    keyed.key = builder.random_key("attention");
    if (options.dropout > 0) in.push_back(builder.slot_info());
    return builder.program().apply_all(ops::attention(keyed), in)[0];
  };
  t.ops(fmt::format("attention ({})", row.title), std::move(inputs), recipe,
        fmt::format("attention(a, b, c, {})", arguments));
}

}  // namespace

void add_attention_cases(Table& t) {
  const ops::AttentionOptions causal{.is_causal = true};
  const ops::AttentionOptions cached{.is_causal = true, .takes_position = true};
  const ops::AttentionOptions all{.is_causal = true, .dropout = 0.25F, .masks_padding = true};
  const std::vector<AttentionRow> rows{
      {"plain", {2, 5, 2, 3}, 2, {}},
      {"causal", {2, 19, 2, 8}, 2, causal},
      {"other keys, scaled", {1, 11, 2, 20}, 1, {.scale = 0.375F}, 35},
      {"causal, more keys", {1, 10, 1, 4}, 1, causal, 21},
      {"padded", {3, 18, 2, 4}, 1, {.masks_padding = true}},
      {"dropout", {2, 21, 2, 4}, 2, {.dropout = 0.375F}},
      {"causal, padded, dropout", {3, 20, 4, 6}, 2, all},
      {"one query on a cache", {2, 1, 4, 16}, 2, cached, 30, 17},
      {"queries on a cache", {1, 12, 2, 8}, 1, cached, 40, 21},
      // A GPU's fused kernel takes heads of these sizes in 16 bits.
      {"causal, heads of 64", {1, 17, 2, 64}, 1, causal},
      {"heads of 128", {1, 9, 1, 128}, 1, {}, 19},
      {"causal, several tiles", {1, 131, 2, 64}, 1, causal},
      {"several tiles", {1, 70, 1, 64}, 1, {}, 133},
      {"all options, several tiles", {2, 77, 2, 128}, 1, all},
      {"several tiles of a cache", {1, 20, 2, 64}, 1, cached, 140, 75},
      {"causal, several blocks", {1, 290, 2, 8}, 1, causal},
  };
  for (const AttentionRow& row : rows) add_attention_row(t, row);
}

}  // namespace convoy::selftest
