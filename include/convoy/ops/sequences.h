// Ops on token numbers, where a negative one is padding, and on sequences [sample, time, feature].
#pragma once

#include "convoy/graph/program.h"

namespace convoy::ops {

/// (tokens[...], table[token, feature]) -> [..., feature].
OpPtr embedding();
/// (tokens, dy, optional gradient of the same rows by another use) -> the gradient of the table's
/// `rows` from `first_token` on. In place, it touches only the rows that were looked up.
OpPtr embedding_gradient(const TensorType& rows, int64_t first_token = 0);
/// For a table that an embedding shares with a layer that reads it in tiles of rows. Replaces the
/// node that computes the embedding's `table_gradient` with ones that add it to the gradients of
/// the `tiles`, and returns those totals.
ValueIds add_lookups_to_tiles(Program& program, ValueId table_gradient, const ValueIds& tiles);
/// (x[sample, feature], tokens[sample, place]) -> x, times the places over those with a token.
OpPtr discount_padding();
/// (labels[sample]) -> [sample, class].
OpPtr one_hot(int64_t classes);
/// (x[..., 1]) -> labels[...] = x - 1.
OpPtr to_labels();

enum class Cell { lstm, gru, rnn_tanh, rnn_relu };

struct CellSizes {
  int64_t gates;
  int64_t state_parts;  ///< h, and an LSTM's c beside it.
};

CellSizes sizes_of(Cell cell);

/// (the input's part of the gates[sample, time, gates * units], state[sample, parts * units],
/// weight[gates * units, units], optional bias) -> h[sample, time, units], the last state, and
/// by-products. Gradients flow from the last state, and to the first.
OpPtr recurrent(Cell cell);

/// (kept state, step info) -> the micro-batch's `rows` of it, or zeros at every `period`th step.
/// The kept state has either just those rows, or the whole batch's.
OpPtr recall_state(int64_t rows, int64_t period);
/// (a micro-batch's state, step info) -> the whole batch's, with zeros for the other rows.
OpPtr place_state(int64_t batch);

}  // namespace convoy::ops
