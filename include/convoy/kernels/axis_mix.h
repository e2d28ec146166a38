// Linear maps along one axis: upsampling, spectral pooling, and filters from their spectra. One
// kernel writes the map as a matrix[output, input], and MixAxis applies it.
#pragma once

#include "convoy/kernels/math.h"

namespace convoy::kernels {

/// PyTorch's interpolation without align_corners, over the grid (output, input).
struct InterpolationMatrix {
  static constexpr const char* name = "interpolation_matrix";
  int64_t inputs;
  int64_t outputs;
  bool linear;  ///< Else the nearest input.
  float* matrix;

  CONVOY_KERNEL void run(int64_t o, int64_t i) const {
    matrix[o * inputs + i] = linear ? share(o, i) : static_cast<float>(o * inputs / outputs == i);
  }

  /// Positions count in units of 1 / (2 outputs) inputs, which keeps them whole.
  CONVOY_KERNEL float share(int64_t o, int64_t i) const {
    const int64_t unit = 2 * outputs;
    const int64_t last = (inputs - 1) * unit;
    int64_t position = (2 * o + 1) * inputs - outputs;
    position = position < 0 ? 0 : (position > last ? last : position);
    const int64_t distance = position > i * unit ? position - i * unit : i * unit - position;
    return distance < unit ? static_cast<float>(unit - distance) / static_cast<float>(unit) : 0.0F;
  }
};

/// Of `part` / `whole` of a turn. The fraction is reduced while it is exact.
CONVOY_KERNEL SinCos<> sincos_of_turn(int64_t part, int64_t whole) {
  part %= whole;
  if (2 * part > whole) part -= whole;
  if (2 * part < -whole) part += whole;
  return sincos_degrees(static_cast<float>(360 * part) / static_cast<float>(whole));
}

/// Transforms, keeps the lowest `outputs` frequencies, and transforms back, with the mean kept. An
/// even count takes half of each of its two highest frequencies, so that the result is real.
struct LowPassMatrix {
  static constexpr const char* name = "low_pass_matrix";
  int64_t inputs;
  int64_t outputs;
  float* matrix;

  CONVOY_KERNEL void run(int64_t o, int64_t i) const {
    float sum = 1;
    for (int64_t f = 1; 2 * f <= outputs; ++f) {
      const float wave = sincos_of_turn(f * (o * inputs - i * outputs), inputs * outputs).cosine;
      sum += 2 * f == outputs ? wave : 2 * wave;
    }
    matrix[o * inputs + i] = sum / static_cast<float>(inputs);
  }
};

/// What the real or the imaginary part of each frequency adds to the real part of a unitary inverse
/// Fourier transform, over the grid (position, frequency). Both run over three axes.
struct FourierMatrix {
  static constexpr const char* name = "fourier_matrix";
  int64_t extent[3];
  bool imaginary;
  float* matrix;

  CONVOY_KERNEL void run(int64_t position, int64_t frequency) const {
    const int64_t count = extent[0] * extent[1] * extent[2];
    float* entry = matrix + position * count + frequency;
    int64_t phase = 0;
    for (int axis = 2; axis >= 0; --axis) {
      phase += (position % extent[axis]) * (frequency % extent[axis]) * (count / extent[axis]);
      position /= extent[axis];
      frequency /= extent[axis];
    }
    const SinCos<> wave = sincos_of_turn(phase, count);
    *entry = (imaginary ? -wave.sine : wave.cosine) / square_root(static_cast<float>(count));
  }
};

/// y[n, o, c] = the sum over i of matrix(o, i) x[n, i, c], over the grid (n * outputs, c). The
/// strides let a gradient read the matrix transposed.
struct MixAxis {
  static constexpr const char* name = "mix_axis";
  const float* matrix;
  int64_t output_stride;
  int64_t input_stride;
  int64_t inputs;
  int64_t outputs;
  int64_t reach;  ///< The matrix is zero for inputs further than this from an output's place.
  int64_t columns;
  const float* x;
  float* y;

  struct Row {
    const float* weights;
    const float* from;
    int64_t first;
    int64_t end;
    float* to;
  };

  CONVOY_KERNEL Row locate(int64_t row) const {
    const int64_t o = row % outputs;
    const int64_t place = (2 * o + 1) * inputs / (2 * outputs);
    return {matrix + o * output_stride, x + row / outputs * inputs * columns,
            place > reach ? place - reach : 0, place + reach < inputs ? place + reach + 1 : inputs,
            y + row * columns};
  }

  template <class V>
  CONVOY_KERNEL void run(const Row& row, int64_t c) const {
    V sum{};
    for (int64_t i = row.first; i < row.end; ++i) {
      const float weight = row.weights[i * input_stride];
      if (weight != 0) sum += load<V>(row.from + i * columns + c) * weight;
    }
    store(row.to + c, sum);
  }
};

using AxisMixKernels = KernelList<InterpolationMatrix, LowPassMatrix, FourierMatrix, MixAxis>;

}  // namespace convoy::kernels
