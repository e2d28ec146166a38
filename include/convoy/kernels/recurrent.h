// One time step of an LSTM, a GRU or a plain RNN, with PyTorch's order of gates, over the grid
// (sample, unit). Sequences are [sample, time, ...]. What a matrix product reads or writes is
// [sample, ...].
#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/step_inputs.h"

namespace convoy::kernels {

/// A sample's row of a matrix that holds `parts` runs of `units` side by side.
struct CellShape {
  int64_t units;
  int64_t length;
  int64_t time;

  /// Where unit `u` of the first part lies in a matrix, and in a sequence at this time.
  CONVOY_KERNEL int64_t in_matrix(int64_t sample, int64_t parts, int64_t u) const {
    return sample * parts * units + u;
  }
  CONVOY_KERNEL int64_t in_sequence(int64_t sample, int64_t parts, int64_t u) const {
    return in_matrix(sample * length + time, parts, u);
  }
};

/// A step touches a short piece of each sample's sequence, too short for a CPU to foresee. So it
/// asks for the `parts` runs of the sample after next, whether or not there is one.
template <int parts>
CONVOY_KERNEL void fetch_ahead([[maybe_unused]] const CellShape& shape,
                               [[maybe_unused]] const float* sequence,
                               [[maybe_unused]] int64_t sample, [[maybe_unused]] int64_t u) {
#ifndef __CUDACC__
  for (int k = 0; k < parts; ++k) {
    __builtin_prefetch(sequence + shape.in_sequence(sample + 2, parts, k * shape.units + u));
  }
#endif
}

struct CellBuffers {
  const float* from_input;   ///< A sequence: the input's part of the gates, with its bias.
  const float* from_hidden;  ///< The last hidden state's part, without.
  const float* bias;         ///< May be null.
  float* state;              ///< h, and for an LSTM c beside it. Updated in place.
  float* hidden;             ///< h alone, for the next product.
  float* y;
  float* previous;  ///< The sequence of h before each step.
  float* saved;     ///< What else the gradient needs.
};

struct CellGradientBuffers {
  const float* dy;
  const float* from_next;  ///< What h receives through the next step's product.
  const float* previous;
  const float* saved;
  float* carried;      ///< What it receives past that product: dc, or a GRU's dh. Updated in place.
  float* dinput;       ///< The sequence of gradients of from_input.
  float* dhidden;      ///< Likewise of from_hidden. An LSTM's are the same, and not written.
  float* dhidden_now;  ///< This step's, for the product.
};

template <class V>
CONVOY_KERNEL V hidden_part(const CellShape& shape, const CellBuffers& at, int64_t gates,
                            int64_t sample, int64_t column) {
  const V product = load<V>(at.from_hidden + shape.in_matrix(sample, gates, column));
  return at.bias != nullptr ? product + load<V>(at.bias + column) : product;
}

template <class V>
CONVOY_KERNEL void store_hidden(const CellShape& shape, const CellBuffers& at, float* state,
                                int64_t sample, int64_t u, V h) {
  store(at.previous + shape.in_sequence(sample, 1, u), load<V>(state));
  store(at.y + shape.in_sequence(sample, 1, u), h);
  store(at.hidden + shape.in_matrix(sample, 1, u), h);
  store(state, h);
}

/// Saves the gates i, f, g and o, and the old c.
struct LstmStep {
  static constexpr const char* name = "lstm_step";
  static constexpr const char* scan_name = "lstm_scan";
  static constexpr bool is_backward = false;
  static constexpr int gates = 4;
  static constexpr int state_parts = 2;
  static constexpr int saved_parts = 5;
  CellShape shape;
  CellBuffers at;

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t u) const {
    float* saved = at.saved + shape.in_sequence(sample, saved_parts, u);
    fetch_ahead<gates>(shape, at.from_input, sample, u);
    fetch_ahead<saved_parts>(shape, at.saved, sample, u);
    fetch_ahead<1>(shape, at.y, sample, u);
    fetch_ahead<1>(shape, at.previous, sample, u);
    V gate[gates];
    for (int k = 0; k < gates; ++k) {
      const int64_t column = k * shape.units + u;
      const V sum = load<V>(at.from_input + shape.in_sequence(sample, gates, column)) +
                    hidden_part<V>(shape, at, gates, sample, column);
      gate[k] = k == 2 ? tanh(sum) : sigmoid(sum);
    }
    float* state = at.state + shape.in_matrix(sample, state_parts, u);
    const V old_cell = load<V>(state + shape.units);
    const V cell = gate[1] * old_cell + gate[0] * gate[2];
    // The stores come last, since a GPU would not start a load that follows one.
    for (int k = 0; k < gates; ++k) store(saved + k * shape.units, gate[k]);
    store(saved + gates * shape.units, old_cell);
    store(state + shape.units, cell);
    store_hidden(shape, at, state, sample, u, gate[3] * tanh(cell));
  }
};

struct LstmStepGradient {
  static constexpr const char* name = "lstm_step_gradient";
  static constexpr const char* scan_name = "lstm_scan_gradient";
  static constexpr bool is_backward = true;
  static constexpr int gates = LstmStep::gates;
  static constexpr bool parts_differ = false;
  CellShape shape;
  CellGradientBuffers at;

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t u) const {
    const float* saved = at.saved + shape.in_sequence(sample, LstmStep::saved_parts, u);
    fetch_ahead<LstmStep::saved_parts>(shape, at.saved, sample, u);
    fetch_ahead<LstmStep::gates>(shape, at.dinput, sample, u);
    fetch_ahead<1>(shape, at.dy, sample, u);
    const V i = load<V>(saved);
    const V f = load<V>(saved + shape.units);
    const V g = load<V>(saved + 2 * shape.units);
    const V o = load<V>(saved + 3 * shape.units);
    const V old_cell = load<V>(saved + 4 * shape.units);
    const V shown = tanh(f * old_cell + i * g);
    const int64_t own = shape.in_matrix(sample, 1, u);
    const V dh = load<V>(at.dy + shape.in_sequence(sample, 1, u)) + load<V>(at.from_next + own);
    const V dc = load<V>(at.carried + own) + dh * o * (1.0F - shown * shown);
    store(at.carried + own, dc * f);
    const V dgate[4] = {dc * g * i * (1.0F - i), dc * old_cell * f * (1.0F - f),
                        dc * i * (1.0F - g * g), dh * shown * o * (1.0F - o)};
    for (int k = 0; k < 4; ++k) {
      store(at.dinput + shape.in_sequence(sample, 4, k * shape.units + u), dgate[k]);
      store(at.dhidden_now + shape.in_matrix(sample, 4, k * shape.units + u), dgate[k]);
    }
  }
};

/// Saves the gates r, z and n, and the hidden state's part of n.
struct GruStep {
  static constexpr const char* name = "gru_step";
  static constexpr const char* scan_name = "gru_scan";
  static constexpr bool is_backward = false;
  static constexpr int gates = 3;
  static constexpr int state_parts = 1;
  static constexpr int saved_parts = 4;
  CellShape shape;
  CellBuffers at;

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t u) const {
    const int64_t units = shape.units;
    const float* input = at.from_input + shape.in_sequence(sample, gates, u);
    const V r = sigmoid(load<V>(input) + hidden_part<V>(shape, at, gates, sample, u));
    const V z =
        sigmoid(load<V>(input + units) + hidden_part<V>(shape, at, gates, sample, units + u));
    const V recalled = hidden_part<V>(shape, at, gates, sample, 2 * units + u);
    const V n = tanh(load<V>(input + 2 * units) + r * recalled);
    float* saved = at.saved + shape.in_sequence(sample, saved_parts, u);
    store(saved, r);
    store(saved + units, z);
    store(saved + 2 * units, n);
    store(saved + 3 * units, recalled);
    float* state = at.state + shape.in_matrix(sample, state_parts, u);
    store_hidden(shape, at, state, sample, u, (1.0F - z) * n + z * load<V>(state));
  }
};

struct GruStepGradient {
  static constexpr const char* name = "gru_step_gradient";
  static constexpr const char* scan_name = "gru_scan_gradient";
  static constexpr bool is_backward = true;
  static constexpr int gates = GruStep::gates;
  static constexpr bool parts_differ = true;
  CellShape shape;
  CellGradientBuffers at;

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t u) const {
    const float* saved = at.saved + shape.in_sequence(sample, GruStep::saved_parts, u);
    const V r = load<V>(saved);
    const V z = load<V>(saved + shape.units);
    const V n = load<V>(saved + 2 * shape.units);
    const V recalled = load<V>(saved + 3 * shape.units);
    const int64_t own = shape.in_matrix(sample, 1, u);
    const int64_t now = shape.in_sequence(sample, 1, u);
    const V dh = load<V>(at.dy + now) + load<V>(at.from_next + own) + load<V>(at.carried + own);
    store(at.carried + own, dh * z);
    const V dn = dh * (1.0F - z) * (1.0F - n * n);
    const V dgate[3] = {dn * recalled * r * (1.0F - r),
                        dh * (load<V>(at.previous + now) - n) * z * (1.0F - z), dn};
    for (int k = 0; k < 3; ++k) {
      const int64_t column = k * shape.units + u;
      const V dhidden = k == 2 ? dn * r : dgate[k];
      store(at.dinput + shape.in_sequence(sample, 3, column), dgate[k]);
      store(at.dhidden + shape.in_sequence(sample, 3, column), dhidden);
      store(at.dhidden_now + shape.in_matrix(sample, 3, column), dhidden);
    }
  }
};

/// An Elman cell, with tanh or with ReLU. It saves the new h.
template <bool rectifies>
struct RnnStep {
  static constexpr const char* name = rectifies ? "rnn_relu_step" : "rnn_tanh_step";
  static constexpr int gates = 1;
  static constexpr int state_parts = 1;
  static constexpr int saved_parts = 1;
  CellShape shape;
  CellBuffers at;

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t u) const {
    const int64_t now = shape.in_sequence(sample, 1, u);
    const V sum = load<V>(at.from_input + now) + hidden_part<V>(shape, at, gates, sample, u);
    const V h = rectifies ? select(sum < 0.0F, V{}, sum) : tanh(sum);
    store(at.saved + now, h);
    store_hidden(shape, at, at.state + shape.in_matrix(sample, 1, u), sample, u, h);
  }
};

template <bool rectifies>
struct RnnStepGradient {
  static constexpr const char* name =
      rectifies ? "rnn_relu_step_gradient" : "rnn_tanh_step_gradient";
  static constexpr int gates = 1;
  static constexpr bool parts_differ = false;
  CellShape shape;
  CellGradientBuffers at;

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t u) const {
    const int64_t own = shape.in_matrix(sample, 1, u);
    const int64_t now = shape.in_sequence(sample, 1, u);
    const V h = load<V>(at.saved + now);
    const V dh = load<V>(at.dy + now) + load<V>(at.from_next + own);
    const V dgate = rectifies ? select(h > 0.0F, dh, V{}) : dh * (1.0F - h * h);
    store(at.dinput + now, dgate);
    store(at.dhidden_now + own, dgate);
  }
};

/// A slot's state from the step before, or zeros at every `period`th step.
struct RecallState {
  static constexpr const char* name = "recall_state";
  const SlotInfo* slot;
  uint32_t period;
  bool whole_batch;  ///< Whether `kept` has the rows of all slots.
  const float* kept;
  int64_t columns;
  float* state;

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t c) const {
    const int64_t row = sample + (whole_batch ? slot->first_sample : 0);
    store(state + sample * columns + c,
          slot->step % period == 0 ? V{} : load<V>(kept + row * columns + c));
  }
};

/// A slot's rows among zeros for the rest of the batch, so that the sum over slots joins them.
struct PlaceState {
  static constexpr const char* name = "place_state";
  const SlotInfo* slot;
  const float* state;
  int64_t rows;
  int64_t columns;
  float* batch;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t sample = row - slot->first_sample;
    store(batch + row * columns + c,
          sample >= 0 && sample < rows ? load<V>(state + sample * columns + c) : V{});
  }
};

using RecurrentKernels = KernelList<LstmStep, LstmStepGradient, GruStep, GruStepGradient,
                                    RnnStep<false>, RnnStepGradient<false>, RnnStep<true>,
                                    RnnStepGradient<true>, RecallState, PlaceState>;

}  // namespace convoy::kernels
