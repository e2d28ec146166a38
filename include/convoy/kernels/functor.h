// The kernels that apply a custom layer's functor, and that find its gradient. A user's program
// compiles them. Not public API.
#pragma once

#include <utility>

#include "convoy/kernels/half.h"
#include "convoy/kernels/number.h"

namespace convoy::kernels {

constexpr int most_functor_inputs = 3;
constexpr int most_functor_parameters = 4;
constexpr int most_functor_bytes = 48;

/// The gradient kernel sums its parameters' gradients over so many rows, and a reduction does the
/// rest.
constexpr int64_t rows_per_chunk = 64;

/// Tensors are [rows, columns], all of one storage type, and parameters are [columns].
struct FunctorOperands {
  const void* inputs[most_functor_inputs];
  const float* parameters[most_functor_parameters];
  void* results[most_functor_inputs];  ///< y, or each input's gradient.
  const void* dy;
  float* partials;  ///< [parameter, chunk of rows, column].
  int64_t rows;
  int64_t columns;
};

/// The layout of every kernel below.
template <class Functor>
struct FunctorCall {
  FunctorOperands at;
  Functor functor;
};

template <class Functor>
constexpr int count_inputs() {
  if constexpr (requires { Functor::inputs; }) {
    return Functor::inputs;
  } else {
    return 1;
  }
}

/// How many Ts it takes, or 0 if no allowed number will do.
template <class Functor, class... Ts>
constexpr int count_arguments() {
  if constexpr (sizeof...(Ts) > most_functor_inputs + most_functor_parameters) {
    return 0;
  } else if constexpr (std::is_invocable_v<const Functor&, Ts...>) {
    return sizeof...(Ts);
  } else {
    return count_arguments<Functor, numbers::Number<float, 0>, Ts...>();
  }
}

template <class Functor>
struct Signature {
  static constexpr int arguments = count_arguments<Functor>();
  static constexpr int inputs = count_inputs<Functor>();
  static constexpr int parameters = arguments - inputs;

  static_assert(inputs >= 1 && inputs <= most_functor_inputs, "a layer has 1 to 3 inputs");
  static_assert(parameters >= 0 && parameters <= most_functor_parameters,
                "a layer's functor needs `template <class T> CONVOY_FUNCTION T operator()(T x, ...)"
                " const`, with a T for each input and for each of up to 4 parameters");
  static_assert(std::is_trivially_copyable_v<Functor> && std::is_default_constructible_v<Functor> &&
                    sizeof(Functor) <= most_functor_bytes && alignof(Functor) <= 8,
                "a layer's functor is a plain struct of at most 48 bytes, such as 12 floats");
};

/// Argument i of the functor, at a flat index and its column.
template <class V, class T, class Functor>
CONVOY_KERNEL V load_argument(const FunctorCall<Functor>& call, int i, int64_t element, int64_t c) {
  constexpr int inputs = Signature<Functor>::inputs;
  if (i < inputs) return load<V>(static_cast<const T*>(call.at.inputs[i]) + element);
  return load<V>(call.at.parameters[i - inputs] + c);
}

template <class V, class T, int Slopes, class Functor, int... I>
CONVOY_KERNEL numbers::Number<V, Slopes> evaluate(const FunctorCall<Functor>& call, int64_t element,
                                                  int64_t c,
                                                  std::integer_sequence<int, I...> /*places*/) {
  return call.functor(
      numbers::Number<V, Slopes>::argument(load_argument<V, T>(call, I, element, c), I)...);
}

template <class Functor>
using PlacesOf = std::make_integer_sequence<int, Signature<Functor>::arguments>;

/// On the grid (row, column).
template <class Functor, class T>
struct ApplyFunctor {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "functor");
  FunctorCall<Functor> call;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t element = row * call.at.columns + c;
    store(static_cast<T*>(call.at.results[0]) + element,
          value_of(evaluate<V, T, 0>(call, element, c, PlacesOf<Functor>())));
  }
};

/// On the grid (chunk of rows, column). One pass gives the inputs' gradients, and the chunk's share
/// of the parameters'.
template <class Functor, class T>
struct FunctorGradient {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "functor_gradient");
  FunctorCall<Functor> call;

  template <class V>
  CONVOY_KERNEL void run(int64_t chunk, int64_t c) const {
    using Counts = Signature<Functor>;
    const FunctorOperands& at = call.at;
    const int64_t first = chunk * rows_per_chunk;
    const int64_t end = first + rows_per_chunk < at.rows ? first + rows_per_chunk : at.rows;
    V sums[most_functor_parameters] = {};
    for (int64_t row = first; row < end; ++row) {
      const int64_t element = row * at.columns + c;
      const auto y = evaluate<V, T, Counts::arguments>(call, element, c, PlacesOf<Functor>());
      const V dy = load<V>(static_cast<const T*>(at.dy) + element);
      CONVOY_UNROLLED
      for (int i = 0; i < Counts::inputs; ++i) {
        store(static_cast<T*>(at.results[i]) + element, dy * slope_of(y, i));
      }
      CONVOY_UNROLLED
      for (int k = 0; k < Counts::parameters; ++k) sums[k] += dy * slope_of(y, Counts::inputs + k);
    }
    const int64_t chunks = (at.rows + rows_per_chunk - 1) / rows_per_chunk;
    CONVOY_UNROLLED
    for (int k = 0; k < Counts::parameters; ++k) {
      store(at.partials + (k * chunks + chunk) * at.columns + c, sums[k]);
    }
  }
};

/// ops/functor.cpp counts on this order.
template <class Functor>
using FunctorKernels = KernelList<ApplyFunctor<Functor, float>, ApplyFunctor<Functor, Bf16>,
                                  ApplyFunctor<Functor, Fp16>, FunctorGradient<Functor, float>,
                                  FunctorGradient<Functor, Bf16>, FunctorGradient<Functor, Fp16>>;

}  // namespace convoy::kernels
