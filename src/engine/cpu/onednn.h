// All that convoy uses of oneDNN. Every call runs on the calling thread alone: oneDNN's own
// threading gives different bits at different thread counts.
#pragma once

#include <memory>

#include "convoy/device/command.h"

namespace convoy::cpu {

/// Call on each thread before it uses anything else here.
void keep_onednn_on_this_thread();

/// Floats between one stored row and the next.
struct GemmStrides {
  int64_t a;
  int64_t b;
  int64_t c;
};

void run_gemm(const GemmCommand& command, const GemmStrides& strides);

/// One pass of one shape. It wants its filter "packed", in a layout of its own choice.
/// Several threads may use it at once.
class ConvPrimitive {
 public:
  virtual ~ConvPrimitive() = default;
  virtual int64_t packed_bytes() const = 0;

  /// Packs a filter, or for the weight gradient unpacks one.
  virtual void repack(int thread, float* plain, float* packed) const = 0;

  virtual void run(int thread, float* x, float* packed, float* y) const = 0;
};

/// Makes and keeps primitives, and the scratch memory that each thread needs for them.
class OneDnn {
 public:
  struct Usage {
    int64_t primitives = 0;
    int64_t scratchpad_bytes = 0;  ///< These two are for each thread.
    int64_t staging_bytes = 0;
  };

  /// With no threads it only counts its usage, and nothing that it makes can run.
  explicit OneDnn(int threads);
  ~OneDnn();

  const Usage& usage() const;

  /// oneDNN's first choice among those whose packed filter fits in `most_packed_bytes`.
  const ConvPrimitive& conv(ConvPass pass, const ConvShape& shape, int64_t most_packed_bytes);

  /// One that packs its filter as `like` does.
  const ConvPrimitive& conv(ConvPass pass, const ConvShape& shape, const ConvPrimitive& like);

  /// A buffer per thread for staging a primitive's operand. Reserve while preparing.
  void reserve_staging(int64_t floats);
  float* staging(int thread);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace convoy::cpu
