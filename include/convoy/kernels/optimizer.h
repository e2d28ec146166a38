// What an optimizer is written with. Each is one header, src/model/optimizers/NAME.h, which the
// build hands to both engines and to the model module. In namespace convoy::kernels::NAME it has
//   using Kernels = KernelList<...>;           its kernel, unless it borrows another optimizer's
//   inline constexpr OptimizerTraits traits;
//   inline KERNEL make(OptimizerSetup& setup); reads its keys, asks for its state, and returns its
//                                              kernel with those filled in
#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/step_inputs.h"

namespace convoy::kernels {

/// The weights that an optimizer moves. Its kernel goes through gradient() and descend(), which
/// apply clipping, the schedule and the limit on weights, and does nothing if is_skipped().
struct Parameters {
  float* weights;
  const float* gradients;
  const UpdateScalars* scalars;
  float weight_decay;  ///< The L2 kind, which joins the gradient after clipping.
  float lr_scale;

  CONVOY_KERNEL bool is_skipped() const { return scalars->is_skipped != 0; }

  template <class V>
  CONVOY_KERNEL V gradient(int64_t i) const {
    return load<V>(gradients + i) * scalars->gradient_scale + load<V>(weights + i) * weight_decay;
  }

  template <class V>
  CONVOY_KERNEL void descend(int64_t i, V direction) const {
    const V moved = load<V>(weights + i) - direction * (scalars->lr * lr_scale);
    const float limit = scalars->weight_limit;
    store(weights + i, limit > 0 ? clamp(moved, -limit, limit) : moved);
  }
};

struct OptimizerTraits {
  double default_lr = 1e-3;
  int work = 4;                   ///< Roughly how many arrays it reads for each weight.
  bool lr_follows_batch = false;  ///< `convoy new` lowers the rate where it lowers the batch.
};

/// make() is called with null arrays to read the job, and again for each range of weights. It must
/// read all its keys every time. The getters throw at the key's place in the job file.
class OptimizerSetup {
 public:
  virtual float fraction(const char* key, double fallback) = 0;    ///< From 0 to 1.
  virtual float complement(const char* key, double fallback) = 0;  ///< 1 - such a fraction.
  virtual float not_negative(const char* key, double fallback) = 0;
  virtual bool flag(const char* key, bool fallback) = 0;
  [[noreturn]] virtual void fail_at(const char* key, const char* problem) = 0;

  /// Reads `betas`, from which the bias corrections in UpdateScalars then follow.
  struct Betas {
    double first = 0;
    double second = 0;
  };
  virtual Betas betas(Betas fallback) = 0;

  virtual Parameters parameters(float weight_decay) = 0;
  /// An array with a value for each weight, zero at first. Checkpoints hold it under this name.
  virtual float* state(const char* name) = 0;

 protected:
  ~OptimizerSetup() = default;
};

}  // namespace convoy::kernels
