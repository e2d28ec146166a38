// All that convoy uses of oneDNN. Every call runs on the calling thread alone: oneDNN's own
// threading gives different bits at different thread counts.
#pragma once

#include <memory>

#include "convoy/device/command.h"

namespace convoy::cpu {

/// Call on each thread before it uses anything else here.
void keep_onednn_on_this_thread();

/// One product in fp32.
void run_gemm(const GemmCommand& command);

/// A product of 16-bit factors, of one shape. Several threads may use it at once.
class GemmPrimitive {
 public:
  virtual ~GemmPrimitive() = default;
  virtual void run(int thread, const void* a, const void* b, void* c) const = 0;
};

/// One pass of one shape. It wants its filter "packed", in a layout of its own choice.
/// Several threads may use it at once.
class ConvPrimitive {
 public:
  virtual ~ConvPrimitive() = default;
  virtual int64_t packed_bytes() const = 0;

  /// Packs a filter, or for the weight gradient unpacks one.
  virtual void repack(int thread, void* plain, float* packed) const = 0;

  virtual void run(int thread, void* x, float* packed, void* y) const = 0;
};

/// Makes and keeps primitives, and the scratch memory that each thread needs for them.
class OneDnn {
 public:
  struct Usage {
    int64_t primitives = 0;
    int64_t scratchpad_bytes = 0;  ///< For each thread.
  };

  /// With no threads it only counts its usage, and nothing that it makes can run.
  explicit OneDnn(int threads);
  ~OneDnn();

  const Usage& usage() const;

  /// Whether its primitives take factors of this type. Others must be widened first.
  bool multiplies(DType type) const;

  /// Ignores the command's pointers and its batch.
  const GemmPrimitive& gemm(const GemmCommand& shape);

  /// oneDNN's first choice among those whose packed filter fits in `most_packed_bytes`.
  const ConvPrimitive& conv(ConvPass pass, const ConvShape& shape, int64_t most_packed_bytes);

  /// One that packs its filter as `like` does.
  const ConvPrimitive& conv(ConvPass pass, const ConvShape& shape, const ConvPrimitive& like);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace convoy::cpu
