// The rows for the layers of transformers.
#include "convoy/ops/decoding.h"
#include "convoy/ops/rotary.h"
#include "convoy/ops/sequences.h"
#include "table.h"

namespace convoy::selftest {
namespace {

void add_rotary_rows(Table& t) {
  const Input first_position{.type = {{1}, DType::i32}, .listed = {3}};
  for (const int64_t size : {6, 32, 70}) {
    t.op("rotary", {floats({2, 5, 3, size}), constants({5, size})}, ops::rotary(), "rotate(a, b)");
  }
  t.op("rotary from a position", {floats({2, 4, 2, 16}), constants({9, 16}), first_position},
       ops::rotary(), "rotate(a, b[3:7])");
}

/// So many tokens take three passes to sort.
void add_lookup_rows(Table& t) {
  t.layer("embedding", labels({3, 50}, 40), "num_embeddings=40, units=3");
  t.op("embedding_gradient of a tile",
       {labels({3, 30}, 20), constants({3, 30, 19}), constants({8, 19})},
       ops::embedding_gradient({{8, 19}}, 6),
       "c + one_hot(a, 20).flatten(0, 1).T[6:14].double() @ b.flatten(0, 1)");
}

void add_decoding_rows(Table& t) {
  const Input first_position{.type = {{1}, DType::i32}, .listed = {3}};
  t.op("write_cache", {constants({1, 7, 2, 19}), constants({1, 2, 2, 19}), first_position},
       ops::write_cache(), "torch.cat([a[:, :3], b, a[:, 5:]], 1)");
  t.op("write_cache past its end", {constants({1, 5, 8}), constants({1, 4, 8}), first_position},
       ops::write_cache(), "torch.cat([a[:, :3], b[:, :2]], 1)");
  t.op("matrix_vector", {floats({1, 1, 70}), floats({37, 70}), floats({37})}, ops::matrix_vector(),
       "a @ b.T + c");
  for (const int64_t features : {21, 520}) {
    t.op("matrix_vector", {floats({1, features}), floats({9, features})}, ops::matrix_vector(),
         "a @ b.T");
  }
}

}  // namespace

void add_transformer_cases(Table& t) {
  add_rotary_rows(t);
  add_lookup_rows(t);
  add_decoding_rows(t);

  const Input sequences = floats({3, 7, 12});
  t.layer("attention", sequences, "heads=3, bias=false, out_bias=true").chains_products = true;
  t.layer("attention", sequences, "heads=4, kv_heads=2, head_size=5, bias=false, causal=true")
      .chains_products = true;
  t.layer("positions", sequences);
  t.layer("positions", sequences, "length=9");
  t.layer("class_token", sequences);
  t.layer("select", sequences);
  t.layer("select", sequences, "position=-2");
  t.layer("stochastic_depth", floats({9, 2, 5}), "p=0.375");
  t.layer("patches", floats({2, 12, 3}), "size=4, units=5");
  t.layer("patches", floats({2, 6, 12, 3}), "size=[2, 4], units=17");
  t.layer("patches", floats({2, 4, 6, 4, 2}), "size=2, units=5, bias=false");
}

}  // namespace convoy::selftest
