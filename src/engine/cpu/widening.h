// Products of 16-bit floats on processors without instructions for them: each piece is widened into
// its thread's own memory, and multiplied in fp32.
#pragma once

#include "kernel_table.h"
#include "toolkit.h"

namespace convoy::cpu {

/// Converts runs of one 16-bit type, with the engine's kernels.
class Converter {
 public:
  Converter(DType type, const CompiledKernel* table);

  void widen(const void* from, float* to, int64_t count) const;
  void round(const float* from, void* to, int64_t count) const;

 private:
  const CompiledKernel* widen_;
  const CompiledKernel* round_;
};

/// `wide`, which is for the fp32 form of `shape`, behind the interface of a 16-bit primitive.
std::unique_ptr<ConvPrimitive> make_widening_conv(const ConvPrimitive& wide, ConvPass pass,
                                                  const ConvShape& shape, Toolkit& toolkit);

/// It works in blocks, and so needs little memory whatever the shape.
std::unique_ptr<GemmPrimitive> make_widening_gemm(const GemmCommand& shape, Toolkit& toolkit);

}  // namespace convoy::cpu
