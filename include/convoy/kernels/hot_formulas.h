// Compiled forms of the chains that transformers spend their time in, for 16-bit tensors on a GPU.
// There each interpreted instruction costs several of the card's own for each element.
//
// A form is chosen if a chain's formula is one of its texts, in which {0} stands for the rounding
// of its first input's type. It must give the interpreter's bits. The CPU interprets these chains
// too.
#pragma once

#include "convoy/kernels/formula.h"

namespace convoy::kernels {

/// The first input, with the second as its bias if there is one.
template <class Thread>
CONVOY_KERNEL auto biased_input(const Thread& thread, bool has_bias) {
  return has_bias ? thread.rounded(thread.registers[0] + thread.registers[1]) : thread.registers[0];
}

template <bool ByTanh>
struct BiasGelu {
  static constexpr const char* name = ByTanh ? "bias_gelu_tanh" : "bias_gelu";
  static constexpr const char* texts[] = {ByTanh ? "gelu_tanh({0}(a + b))" : "gelu({0}(a + b))",
                                          ByTanh ? "gelu_tanh(a)" : "gelu(a)"};
  static constexpr int inputs = 2;

  template <class Thread>
  CONVOY_KERNEL static void run(const Thread& thread) {
    const int count = thread.formula.input_count;
    const auto x = biased_input(thread, count == inputs);
    thread.write(count, ByTanh ? gelu_tanh(x) : gelu(x));
  }
};

template <bool ByTanh>
struct BiasGeluGradient {
  static constexpr const char* name = ByTanh ? "bias_gelu_tanh_gradient" : "bias_gelu_gradient";
  static constexpr const char* texts[] = {
      ByTanh ? "c * gelu_tanh_slope({0}(a + b))" : "c * gelu_slope({0}(a + b))",
      ByTanh ? "b * gelu_tanh_slope(a)" : "b * gelu_slope(a)"};
  static constexpr int inputs = 3;

  template <class Thread>
  CONVOY_KERNEL static void run(const Thread& thread) {
    const int count = thread.formula.input_count;
    const auto x = biased_input(thread, count == inputs);
    auto dy = thread.registers[1];
    if (count == inputs) dy = thread.registers[2];
    thread.write(count, dy * (ByTanh ? gelu_tanh_slope(x) : gelu_slope(x)));
  }
};

struct BiasResidual {
  static constexpr const char* name = "bias_residual";
  static constexpr const char* texts[] = {"{0}(a + b) + c", "c + {0}(a + b)"};
  static constexpr int inputs = 3;

  template <class Thread>
  CONVOY_KERNEL static void run(const Thread& thread) {
    thread.write(inputs, biased_input(thread, true) + thread.registers[2]);
  }
};

struct SiluGate {
  static constexpr const char* name = "silu_gate";
  static constexpr const char* texts[] = {"{0}(silu(a)) * b", "b * {0}(silu(a))"};
  static constexpr int inputs = 2;

  template <class Thread>
  CONVOY_KERNEL static void run(const Thread& thread) {
    thread.write(inputs, thread.rounded(silu(thread.registers[0])) * thread.registers[1]);
  }
};

/// (up, dy, gate) -> the gradients of gate and of up.
struct SiluGateGradient {
  static constexpr const char* name = "silu_gate_gradient";
  static constexpr const char* texts[] = {"{0}(b * a) * silu_slope(c), b * {0}(silu(c))"};
  static constexpr int inputs = 3;

  template <class Thread>
  CONVOY_KERNEL static void run(const Thread& thread) {
    const auto& dy = thread.registers[1];
    const auto& gate = thread.registers[2];
    thread.write(inputs + 1, dy * thread.rounded(silu(gate)));
    thread.write(inputs, thread.rounded(dy * thread.registers[0]) * silu_slope(gate));
  }
};

template <class Form>
struct HotFormula : Formula {
  static constexpr const char* name = Form::name;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t column) const {
    Form::run(Thread<V, Form::inputs>(*this, row, column));
  }
};

template <class... Forms>
using HotFormulas = KernelList<HotFormula<Forms>...>;

using HotFormulaKernels =
    HotFormulas<BiasGelu<false>, BiasGelu<true>, BiasGeluGradient<false>, BiasGeluGradient<true>,
                BiasResidual, SiluGate, SiluGateGradient>;

}  // namespace convoy::kernels
