// The ways in which variables move. Options have PyTorch's names and meanings.
#pragma once

#include "convoy/graph/graph.h"

namespace convoy::ops {

struct SgdOptions {
  double momentum;
  double dampening;
  bool nesterov;
  double weight_decay;
};

struct AdamOptions {
  double beta1;
  double beta2;
  double eps;
  double weight_decay;
  bool decoupled;  ///< AdamW.
};

struct RmsPropOptions {
  double alpha;
  double eps;
  double momentum;
  bool centered;
  double weight_decay;
};

UpdateRulePtr sgd(const SgdOptions& options);
UpdateRulePtr adam(const AdamOptions& options);
UpdateRulePtr rmsprop(const RmsPropOptions& options);

/// value = keep * value + take * total.
UpdateRulePtr blend(double keep, double take);
/// value = decay * value + (1 - decay) * total, after a first step that copies.
UpdateRulePtr moving_average(double decay);

}  // namespace convoy::ops
