// How the CPU runs kernels::Formula. The warning in cpu_kernel.h holds here too.
//
// Each instruction runs on a whole block of elements, so that choosing it costs next to nothing.
// The registers are blocks in the first-level cache, or parts of the fp32 tensors themselves.
#pragma once

#include "convoy/engine/cpu_kernel.h"
#include "convoy/kernels/hot_formulas.h"

namespace convoy::cpu {

template <int Lanes>
class FormulaMachine {
 public:
  CONVOY_KERNEL explicit FormulaMachine(const kernels::Formula& formula) : formula_(formula) {
    for (int k = 0; k < kernels::most_formula_constants; ++k) {
      kernels::store(constants_[k], kernels::splat<V>(formula.constants[k]));
      sources_[kernels::first_constant + k] = {constants_[k], 0};
    }
  }

  /// Computes the outputs' elements from `first` up to `end`.
  CONVOY_KERNEL void run(int64_t first, int64_t end) {
    for (first_ = first; first_ < end; first_ += block) {
      count_ = end - first_ < block ? end - first_ : block;
      for (int k = 0; k < formula_.input_count; ++k) sources_[k] = {input(k), Lanes};
      for (int i = 0; i < formula_.instruction_count; ++i) execute(i);
    }
  }

 private:
  using V = typename Floats<Lanes>::Vector;
  using Element = kernels::Element;

  static constexpr int64_t block = 512;

  struct Source {
    const float* at;
    int64_t step;  ///< From one vector to the next, which is 0 for a constant.

    CONVOY_KERNEL V next() {
      at += step;
      return kernels::load<V>(at - step);
    }
  };

  /// Instructions work on whole vectors, and so may use a tensor only if the block ends with one.
  CONVOY_KERNEL bool can_use_directly(int tensor) const {
    return formula_.elements[tensor] == Element::f32 && count_ % Lanes == 0;
  }

  CONVOY_KERNEL float* floats_of(int tensor) const {
    return static_cast<float*>(formula_.tensors[tensor]);
  }

  /// Returns the block's elements of an input.
  CONVOY_KERNEL const float* input(int k) {
    const bool is_full = formula_.axes[k] == kernels::Formula::all_axes;
    int64_t row = is_full ? 0 : first_ / formula_.columns;
    int64_t column = first_ - row * formula_.columns;
    if (can_use_directly(k) && formula_.has_columns(k) &&
        (is_full || column + count_ <= formula_.columns)) {
      return floats_of(k) + formula_.index_in(k, row, column);
    }
    // Lanes beyond the end are computed and dropped.
    kernels::store(blocks_[k] + (count_ - 1) / Lanes * Lanes, V{});
    for (int64_t done = 0; done < count_; ++row, column = 0) {
      const int64_t in_row = formula_.columns - column;
      const int64_t count = is_full || count_ - done < in_row ? count_ - done : in_row;
      read(k, formula_.index_in(k, row, column), count, blocks_[k] + done);
      done += count;
    }
    return blocks_[k];
  }

  CONVOY_KERNEL void read(int k, int64_t index, int64_t count, float* to) const {
    if (!formula_.has_columns(k)) {
      const float value = formula_.element_of(k, index);
      for (int64_t i = 0; i < count; ++i) to[i] = value;
    } else if (formula_.elements[k] == Element::i32) {
      for (int64_t i = 0; i < count; ++i) to[i] = formula_.element_of(k, index + i);
    } else {
      formula_.with_floats(k, index, [&](const auto* from) CONVOY_LAMBDA {
        sweep_columns<Lanes>(int64_t{0}, count, [&]<class W>(int64_t i) CONVOY_LAMBDA {
          kernels::store(to + i, kernels::load<W>(from + i));
        });
      });
    }
  }

  CONVOY_KERNEL void write(int tensor, Source from) const {
    if (from.at == floats_of(tensor) + first_ && can_use_directly(tensor)) return;
    const int64_t moves = from.step / Lanes;
    formula_.with_floats(tensor, first_, [&](auto* to) CONVOY_LAMBDA {
      sweep_columns<Lanes>(int64_t{0}, count_, [&]<class W>(int64_t i) CONVOY_LAMBDA {
        kernels::store(to + i, kernels::load<W>(from.at + i * moves));
      });
    });
  }

  /// A result that is about to be stored goes straight to its tensor. The list ends with a store.
  CONVOY_KERNEL float* destination_of(int index) {
    const kernels::Instruction& next = formula_.instructions[index + 1];
    const bool is_stored = next.opcode == kernels::Opcode::store && next.a == kernels::accumulator;
    if (is_stored && can_use_directly(next.b)) return floats_of(next.b) + first_;
    return blocks_[formula_.instructions[index].keep];
  }

  CONVOY_KERNEL void execute(int index) {
    const kernels::Instruction& now = formula_.instructions[index];
    if (now.opcode == kernels::Opcode::store) return write(now.b, sources_[now.a]);
    Source a = sources_[now.a];
    Source b = sources_[now.b];
    Source c = sources_[now.c];
    float* const y = destination_of(index);
    const int64_t count = count_;
    kernels::with_function<V>(now.opcode, [&]<class F>(const F& function) CONVOY_LAMBDA {
      for (int64_t i = 0; i < count; i += Lanes) {
        if constexpr (std::is_invocable_v<F, V>) {
          kernels::store(y + i, function(a.next()));
        } else if constexpr (std::is_invocable_v<F, V, V>) {
          kernels::store(y + i, function(a.next(), b.next()));
        } else {
          kernels::store(y + i, function(a.next(), b.next(), c.next()));
        }
      }
    });
    sources_[kernels::accumulator] = sources_[now.keep] = {y, Lanes};
  }

  alignas(64) float blocks_[kernels::accumulator + 1][block];
  alignas(64) float constants_[kernels::most_formula_constants][Lanes];
  Source sources_[kernels::first_constant + kernels::most_formula_constants]{};
  const kernels::Formula& formula_;
  int64_t first_ = 0;
  int64_t count_ = 0;
};

template <int Lanes>
[[gnu::flatten]] static void run_formula(const std::byte* functor, const Tile& tile) {
  kernels::Formula formula;
  __builtin_memcpy(static_cast<void*>(&formula), functor, sizeof formula);
  FormulaMachine<Lanes> machine(formula);
  // Whole rows follow each other in the outputs, so blocks can span short ones.
  const bool has_whole_rows = tile.end_column - tile.first_column == formula.columns;
  const int64_t rows = has_whole_rows ? tile.end_row - tile.first_row : 1;
  for (int64_t row = tile.first_row; row < tile.end_row; row += rows) {
    machine.run(row * formula.columns + tile.first_column,
                (row + rows - 1) * formula.columns + tile.end_column);
  }
}

template <int Lanes>
struct Compiled<Lanes, kernels::Formula> {
  static constexpr CompiledKernel row{kernels::Formula::name, run_formula<Lanes>, nullptr};
};

/// Compiling these would gain little here, and they carry their instructions too.
template <int Lanes, class Form>
struct Compiled<Lanes, kernels::HotFormula<Form>> {
  static constexpr CompiledKernel row{Form::name, run_formula<Lanes>, nullptr};
};

}  // namespace convoy::cpu
