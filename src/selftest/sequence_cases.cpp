// The rows of embeddings, recurrent layers and their state.
#include "convoy/ops/losses.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/probabilities.h"
#include "convoy/ops/sequences.h"
#include "table.h"

namespace convoy::selftest {
namespace {

/// The slot's two rows of recurrent state, put back in a batch of 37. The step is 5, so a period of
/// 5 starts from zeros.
ValueId recall_and_place(Builder& b, const ValueIds& in) {
  b.program().output("fresh", b.apply(ops::recall_state(2, 5), in));
  return b.apply(ops::place_state(37), {b.apply(ops::recall_state(2, 6), in), in[1]});
}

/// The op alone, which starts from a given state and returns the last one.
void add_recurrent_case(Table& t, ops::Cell cell, int64_t samples, int64_t steps, int64_t units) {
  const OpPtr op = ops::recurrent(cell);
  const int64_t gates = ops::sizes_of(cell).gates * units;
  t.ops(
      op->name() + " from a state",
      {floats({samples, steps, gates}),
       constants({samples, ops::sizes_of(cell).state_parts * units}), floats({gates, units}),
       floats({gates})},
      [op](Builder& b, const ValueIds& in) {
        const ValueIds outputs = b.program().apply_all(op, in);
        b.program().output("state", outputs[1]);
        return outputs[0];
      },
      fmt::format("recurrent('{}', a, b, c, d)", op->name()));
}

}  // namespace

/// Gradients flow from the last state, with y or without, and to the first state.
void add_recurrent_state_cases(Table& t) {
  using ops::Cell;
  for (const Cell cell : {Cell::lstm, Cell::gru, Cell::rnn_tanh, Cell::rnn_relu}) {
    for (const int64_t units : {8, 5}) {
      const OpPtr op = ops::recurrent(cell);
      const int64_t gates = ops::sizes_of(cell).gates * units;
      const bool reads_y = units == 8;
      Case& row = t.ops(
          op->name() + " between states",
          {floats({2, 3, gates}), floats({2, ops::sizes_of(cell).state_parts * units}),
           floats({gates, units}, -0.5, 0.5), floats({gates})},
          [=](Builder& b, const ValueIds& in) {
            const ValueIds outputs = b.program().apply_all(op, in);
            if (!reads_y) return outputs[1];
            return b.apply(ops::concat(), {b.apply(ops::select(1, 1), {outputs[0]}), outputs[1]});
          },
          fmt::format("(lambda r: torch.cat([{}r['state'][0]], -1))(recurrent('{}', a, b, c, d))",
                      reads_y ? "r['y'][:, 1], " : "", op->name()));
      row.chains_products = true;
    }
  }
}

void add_sequence_cases(Table& t) {
  for (const int64_t n : {8, 21}) {
    t.layer("embedding", labels({4, 7}, 5), fmt::format("num_embeddings=7, units={}", n));
    t.op("discount_padding", {floats({3, n}), labels({3, 2}, 5)}, ops::discount_padding(),
         "a * torch.tensor([[1], [2], [0]])");
    t.ops("state", {constants({37, n}), slot_info()}, recall_and_place,
          "dict(y=F.pad(a[32:34], [0, 0, 32, 3]), fresh=0 * a[:2])");
  }
  t.ops(
      "one_hot of stored classes", {{.type = {{6, 1}}, .listed = {3, 0, 5, 1, 0, 2}}},
      [](Builder& b, const ValueIds& in) {
        return b.apply(ops::one_hot(5), {b.apply(ops::to_labels(), in)});
      },
      "one_hot(a[:, 0].long() - 1, 5)");

  for (const ops::Cell cell : {ops::Cell::lstm, ops::Cell::gru}) {
    const std::string type = ops::recurrent(cell)->name();
    t.layer(type, floats({3, 5, 4}), "units=21");
    // With exact weights, the errors of this chain of products stay within what TF32 is allowed.
    t.layer(type, floats({2, 4, 3}), "units=5, num_layers=2, bias=false").is_coarse = true;
    add_recurrent_case(t, cell, 2, 4, 8);
    // A GPU's scan takes this in several blocks, which must wait for each other.
    add_recurrent_case(t, cell, 18, 3, 9);
  }
}

}  // namespace convoy::selftest
