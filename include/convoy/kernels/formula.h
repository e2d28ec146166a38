// The kernel behind elementwise ops and their fused chains. Kernels are compiled ahead of time, so
// this one interprets a short list of instructions that it carries with it.
//
// The machine starts with input k in register k. Each instruction leaves its result in the
// accumulator, and may keep it in a register too. All of them are fp32, whatever the tensors'
// types.
//
// run() is the GPU's form. The CPU's, in engine/cpu/formula_kernel.h, runs each instruction on a
// block of elements. Both take their arithmetic from with_function().
#pragma once

#include "convoy/kernels/gelu.h"
#include "convoy/kernels/pack.h"

namespace convoy::kernels {

enum class Opcode : uint8_t {
  // Of (a, b). A comparison gives 1 or 0, and a NaN wins a maximum or a minimum.
  add,
  subtract,
  multiply,
  divide,
  maximum,
  minimum,
  less,
  less_equal,
  equal,
  not_equal,
  where,  ///< b where a is not zero, and elsewhere c.
  // Of a.
  negate,
  abs,
  floor,
  sqrt,
  exp,
  log,
  sin,
  cos,
  erf,
  tanh,
  sigmoid,
  softplus,
  gelu,
  gelu_slope,
  gelu_tanh,
  gelu_tanh_slope,
  silu,
  silu_slope,
  round_bf16,
  round_fp16,
  store  ///< Writes a to the tensor number b. The accumulator stays as it is.
};

constexpr int formula_registers = 6;
constexpr int most_formula_tensors = 8;
constexpr int most_formula_constants = 8;
constexpr int most_formula_instructions = 28;
constexpr int most_formula_row_axes = 4;

// An instruction's sources are the registers, and these.
constexpr int accumulator = formula_registers;
constexpr int first_constant = 8;

struct Instruction {
  Opcode opcode;
  uint8_t a : 4;
  uint8_t b : 4;
  uint8_t c : 4;
  uint8_t keep : 4;  ///< The register that gets the result, or `accumulator` for none.
};

enum class Element : uint8_t { f32, bf16, fp16, i32 };

/// For the functions that need integer vectors, which a Pack does not have.
template <class V, class Function>
CONVOY_KERNEL V by_lanes_if_pack(V x, const Function& function) {
  if constexpr (std::is_class_v<V>) {
    for (int lane = 0; lane < width<V>; ++lane) x[lane] = function(x[lane]);
    return x;
  } else {
    return function(x);
  }
}

/// What storing x as T and loading it again gives.
template <Half T, class V>
CONVOY_KERNEL V rounded_to(V x) {
  if constexpr (width<V> == 1) {
    return from_half<T, float>(to_half_pair<T>(x, 0.0F));
  } else if constexpr (std::is_class_v<V>) {
    for (int lane = 0; lane < width<V>; lane += 2) {
      const uint32_t pair = to_half_pair<T>(x[lane], x[lane + 1]);
      x[lane] = from_half<T, float>(pair & 0xffff);
      x[lane + 1] = from_half<T, float>(pair >> 16);
    }
    return x;
  } else {
#ifndef __CUDACC__
    return from_half<T, V>(to_half<T, typename LanesOf<V>::Words>(x));
#endif
  }
}

template <class V>
CONVOY_KERNEL V softplus(V x) {
  return larger(V{}, x) + log1p(exp(-magnitude(x)));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a list of parameters.
#define CONVOY_OPCODE(name, parameters, result) \
  case Opcode::name:                            \
    return use([] parameters CONVOY_LAMBDA -> V { return result; })
#define CONVOY_BY_LANES(result) by_lanes_if_pack(a, [](auto x) CONVOY_LAMBDA { return result; })
// NOLINTEND(bugprone-macro-parentheses)

/// Calls use(function) with the opcode's function of one, two or three Vs.
template <class V, class Use>
CONVOY_KERNEL void with_function(Opcode opcode, const Use& use) {
  switch (opcode) {
    CONVOY_OPCODE(add, (V a, V b), a + b);
    CONVOY_OPCODE(subtract, (V a, V b), a - b);
    CONVOY_OPCODE(multiply, (V a, V b), a * b);
    CONVOY_OPCODE(divide, (V a, V b), a / b);
    CONVOY_OPCODE(maximum, (V a, V b), select(a != a, a, larger(a, b)));
    CONVOY_OPCODE(minimum, (V a, V b), select(a != a, a, smaller(a, b)));
    CONVOY_OPCODE(less, (V a, V b), one_if<V>(a < b));
    CONVOY_OPCODE(less_equal, (V a, V b), one_if<V>(a <= b));
    CONVOY_OPCODE(equal, (V a, V b), one_if<V>(a == b));
    CONVOY_OPCODE(not_equal, (V a, V b), one_if<V>(a != b));
    CONVOY_OPCODE(where, (V a, V b, V c), select(a != 0.0F, b, c));
    CONVOY_OPCODE(negate, (V a), -a);
    CONVOY_OPCODE(abs, (V a), select(a <= 0.0F, 0.0F - a, a));
    CONVOY_OPCODE(floor, (V a), rint(a) - one_if<V>(a < rint(a)));
    CONVOY_OPCODE(sqrt, (V a), square_root(a));
    CONVOY_OPCODE(exp, (V a), exp(a));
    CONVOY_OPCODE(log, (V a), CONVOY_BY_LANES(log(x)));
    CONVOY_OPCODE(sin, (V a), CONVOY_BY_LANES(sincos(x).sine));
    CONVOY_OPCODE(cos, (V a), CONVOY_BY_LANES(sincos(x).cosine));
    CONVOY_OPCODE(erf, (V a), erf(a));
    CONVOY_OPCODE(tanh, (V a), tanh(a));
    CONVOY_OPCODE(sigmoid, (V a), sigmoid(a));
    CONVOY_OPCODE(softplus, (V a), softplus(a));
    CONVOY_OPCODE(gelu, (V a), gelu(a));
    CONVOY_OPCODE(gelu_slope, (V a), gelu_slope(a));
    CONVOY_OPCODE(gelu_tanh, (V a), gelu_tanh(a));
    CONVOY_OPCODE(gelu_tanh_slope, (V a), gelu_tanh_slope(a));
    CONVOY_OPCODE(silu, (V a), silu(a));
    CONVOY_OPCODE(silu_slope, (V a), silu_slope(a));
    CONVOY_OPCODE(round_bf16, (V a), rounded_to<Bf16>(a));
    CONVOY_OPCODE(round_fp16, (V a), rounded_to<Fp16>(a));
    case Opcode::store:
      return;
  }
}

#undef CONVOY_OPCODE
#undef CONVOY_BY_LANES

/// Its grid is the outputs' shape as [row axes..., columns]. An input may lack any of those axes,
/// and is then broadcast along it. Only the last instruction may write where an input lies.
struct Formula {
  static constexpr const char* name = "formula";
  /// A GPU thread takes a whole access of the smallest element.
  using Stored = Bf16;

  /// Bit 0 of a tensor's axes stands for the columns, and bit k + 1 for row_extents[k].
  static constexpr uint8_t column_axis = 1;
  static constexpr uint8_t all_axes = 0xff;

  void* tensors[most_formula_tensors];  ///< The inputs, and then the outputs.
  int64_t columns;
  uint32_t row_extents[most_formula_row_axes];  ///< The innermost first.
  float constants[most_formula_constants];
  Element elements[most_formula_tensors];
  uint8_t axes[most_formula_tensors];
  uint8_t input_count;
  uint8_t instruction_count;
  Instruction instructions[most_formula_instructions];

  CONVOY_KERNEL bool has_columns(int tensor) const { return (axes[tensor] & column_axis) != 0; }

  CONVOY_KERNEL bool is_aligned() const {
    for (int k = 0; k < most_formula_tensors; ++k) {
      if (has_columns(k) && !kernels::is_aligned(tensors[k])) return false;
    }
    return true;
  }

  /// Which of a tensor's elements lies at this place of the grid.
  CONVOY_KERNEL int64_t index_in(int tensor, int64_t row, int64_t column) const {
    if (axes[tensor] == all_axes) return row * columns + column;
    int64_t index = has_columns(tensor) ? column : 0;
    int64_t stride = has_columns(tensor) ? columns : 1;
    auto rest = static_cast<uint32_t>(row);
    CONVOY_ROLLED
    for (int axis = 0, has = axes[tensor] >> 1; has != 0; ++axis, has >>= 1) {
      if ((has & 1) != 0) {
        index += rest % row_extents[axis] * stride;
        stride *= row_extents[axis];
      }
      rest /= row_extents[axis];
    }
    return index;
  }

  /// Calls use(pointer) with the typed address of one of a tensor's elements, unless it is int32.
  template <class Use>
  CONVOY_KERNEL void with_floats(int tensor, int64_t index, const Use& use) const {
    if (elements[tensor] == Element::bf16) return use(static_cast<Bf16*>(tensors[tensor]) + index);
    if (elements[tensor] == Element::fp16) return use(static_cast<Fp16*>(tensors[tensor]) + index);
    use(static_cast<float*>(tensors[tensor]) + index);
  }

  CONVOY_KERNEL float element_of(int tensor, int64_t index) const {
    if (elements[tensor] == Element::i32) {
      return static_cast<float>(static_cast<const int32_t*>(tensors[tensor])[index]);
    }
    float value = 0;
    with_floats(tensor, index, [&](const auto* at) CONVOY_LAMBDA { value = load<float>(at); });
    return value;
  }

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t column) const {
    Thread<V, formula_registers> thread(*this, row, column);
    CONVOY_ROLLED
    for (int i = 0; i < instruction_count; ++i) thread.execute(instructions[i]);
  }

  /// An array that is indexed by a variable would go to a GPU's local memory. So each access to the
  /// registers is a branch for each of them, which all threads take alike.
  template <class V, int MostInputs>
  struct Thread {
    /// Whether 16-bit inputs can be loaded as they are, and widened later.
    static constexpr bool defers_widening = std::is_same_v<V, AlignedPack<Stored>>;

    const Formula& formula;
    int64_t place;  ///< In the outputs.
    V registers[formula_registers]{};
    V result{};

    /// Loads the inputs. Nothing waits for one load before all are in flight.
    CONVOY_KERNEL Thread(const Formula& kernel, int64_t row, int64_t column)
        : formula(kernel), place(row * kernel.columns + column) {
      CONVOY_UNROLLED
      for (int k = 0; k < MostInputs; ++k) {
        if (k < formula.input_count) request(k, formula.index_in(k, row, column), registers[k]);
      }
      CONVOY_UNROLLED
      for (int k = 0; k < MostInputs; ++k) {
        if (k < formula.input_count && formula.has_columns(k)) {
          convert(formula.elements[k], registers[k]);
        }
      }
    }

    CONVOY_KERNEL void write(int tensor, const V& value) const {
      formula.with_floats(tensor, place, [&](auto* at) CONVOY_LAMBDA { store(at, value); });
    }

    /// To the type of the first input, which must have 16 bits.
    CONVOY_KERNEL V rounded(const V& x) const {
      if (formula.elements[0] == Element::bf16) return rounded_to<Bf16>(x);
      return rounded_to<Fp16>(x);
    }

    CONVOY_KERNEL void request(int k, int64_t index, V& bits) const {
      const Element element = formula.elements[k];
      if (!formula.has_columns(k)) {
        bits = splat<V>(formula.element_of(k, index));
      } else if (element == Element::f32 || element == Element::i32) {
        bits = load<V>(static_cast<const float*>(formula.tensors[k]) + index);
      } else if constexpr (defers_widening) {
        const auto* pairs = static_cast<const float*>(formula.tensors[k]) + index / 2;
        const auto words = AlignedPack<float>::load(pairs);
        for (int i = 0; i < width<V> / 2; ++i) bits[i] = words[i];
      } else {
        formula.with_floats(k, index, [&](const auto* at) CONVOY_LAMBDA { bits = load<V>(at); });
      }
    }

    /// Turns what request() left into floats.
    CONVOY_KERNEL static void convert(Element element, V& bits) {
      if (element == Element::i32) {
        bits = by_lanes_if_pack(bits, [](float word) CONVOY_LAMBDA {
          return static_cast<float>(__builtin_bit_cast(int32_t, word));
        });
      }
      if constexpr (defers_widening) {
        if (element == Element::bf16) widen<Bf16>(bits);
        if (element == Element::fp16) widen<Fp16>(bits);
      }
    }

    template <Half T>
    CONVOY_KERNEL static void widen(V& bits) {
      for (int i = width<V> / 2 - 1; i >= 0; --i) {
        const float word = bits[i];
        const auto pair = __builtin_bit_cast(uint32_t, word);
        bits[2 * i + 1] = from_half<T, float>(pair >> 16);
        bits[2 * i] = from_half<T, float>(pair & 0xffff);
      }
    }

    /// Calls use(register). A chain of tests would become a selection for each register and lane.
    template <class Use>
    CONVOY_KERNEL void with_register(int number, const Use& use) {
      static_assert(formula_registers == 6);
      // clang-format off
      switch (number) {
        case 0: return use(registers[0]);
        case 1: return use(registers[1]);
        case 2: return use(registers[2]);
        case 3: return use(registers[3]);
        case 4: return use(registers[4]);
        case 5: return use(registers[5]);
        default: return;
      }
      // clang-format on
    }

    /// A copy that the compiler cannot see through. It would otherwise merge the branches of
    /// with_register() into one access at a variable address.
    CONVOY_KERNEL static void copy(const V& from, V& to) {
#ifdef __CUDA_ARCH__
      if constexpr (std::is_class_v<V>) {
        for (int i = 0; i < width<V>; ++i) {
          asm volatile("mov.f32 %0, %1;" : "=f"(to[i]) : "f"(from[i]));
        }
      } else {
        asm volatile("mov.f32 %0, %1;" : "=f"(to) : "f"(from));
      }
#else
      to = from;
#endif
    }

    CONVOY_KERNEL V fetch(int source) {
      if (source >= first_constant) return splat<V>(formula.constants[source - first_constant]);
      V value = result;
      with_register(source, [&](const V& held) CONVOY_LAMBDA { copy(held, value); });
      return value;
    }

    CONVOY_KERNEL void execute(const Instruction& next) {
      const V a = fetch(next.a);
      if (next.opcode == Opcode::store) return write(next.b, a);
      const V b = next.opcode <= Opcode::where ? fetch(next.b) : a;
      with_function<V>(next.opcode, [&]<class F>(const F& function) CONVOY_LAMBDA {
        if constexpr (std::is_invocable_v<F, V>) {
          result = function(a);
        } else if constexpr (std::is_invocable_v<F, V, V>) {
          result = function(a, b);
        } else {
          result = function(a, b, fetch(next.c));
        }
      });
      with_register(next.keep, [&](V& held) CONVOY_LAMBDA { copy(result, held); });
    }
  };
};

using FormulaKernels = KernelList<Formula>;

}  // namespace convoy::kernels
