#include "optimizer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "convoy/base/error.h"
#include "convoy/model/model.h"

namespace convoy {
namespace {

/// For a step after the warm-up. Past its end the last cosine stays at eta_min, unless that is 0,
/// at which nothing would be learnt: it then repeats.
double cosine_rate(const OptimizerSpec& optimizer, int64_t step) {
  const std::vector<int64_t>& restarts = optimizer.restarts;
  const auto next = std::ranges::upper_bound(restarts, step);
  const int64_t begin = std::max(optimizer.warmup_steps, next == restarts.begin() ? 0 : next[-1]);
  const int64_t end = next == restarts.end() ? optimizer.schedule_steps : *next;
  const int64_t span = std::max<int64_t>(end - begin, 1);
  const int64_t since =
      optimizer.eta_min > 0 ? std::min(step - begin, span) : (step - begin) % span;
  const double progress = static_cast<double>(since) / static_cast<double>(span);
  const double height = (1 + std::cos(std::numbers::pi * progress)) / 2;
  return optimizer.eta_min + (optimizer.lr - optimizer.eta_min) * height;
}

}  // namespace

UpdateRulePtr make_optimizer(const OptimizerSpec& spec) {
  if (spec.type == "sgd") {
    return ops::sgd({spec.momentum, spec.dampening, spec.nesterov, spec.weight_decay});
  }
  if (spec.type == "rmsprop") {
    return ops::rmsprop({spec.alpha, spec.eps, spec.momentum, spec.centered, spec.weight_decay});
  }
  if (spec.type == "adam" || spec.type == "adamw") {
    return ops::adam({spec.beta1, spec.beta2, spec.eps, spec.weight_decay, spec.type == "adamw"});
  }
  throw Error("the optimizer '{}' has no update rule", spec.type);
}

double learning_rate(const OptimizerSpec& optimizer, int64_t step) {
  const int64_t warmup = optimizer.warmup_steps;
  if (step < warmup) {
    return optimizer.lr * static_cast<double>(step + 1) / static_cast<double>(warmup);
  }
  // The schedule starts where the warm-up ends.
  if (optimizer.schedule == "step") {
    const int64_t drops = (step - warmup) / optimizer.step_size;
    return optimizer.lr * std::pow(optimizer.gamma, static_cast<double>(drops));
  }
  return optimizer.schedule == "cosine" ? cosine_rate(optimizer, step) : optimizer.lr;
}

kernels::UpdateScalars update_scalars(const OptimizerSpec& spec, int64_t step, int64_t update) {
  const auto updates = static_cast<double>(update);
  return {.lr = static_cast<float>(learning_rate(spec, step)),
          .first_correction = static_cast<float>(1 - std::pow(spec.beta1, updates)),
          .second_correction = static_cast<float>(std::sqrt(1 - std::pow(spec.beta2, updates))),
          .is_first_step = update == 1 ? 1 : 0};
}

}  // namespace convoy
