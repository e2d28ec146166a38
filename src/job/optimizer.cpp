// The [optimizer] table. Names and defaults are PyTorch's.
#include <algorithm>
#include <map>

#include "parts.h"

namespace convoy {
namespace {

using KeysByChoice = std::map<std::string, std::vector<std::string>>;

const KeysByChoice& keys_by_type() {
  static const KeysByChoice keys{{"sgd", {"momentum", "dampening", "nesterov"}},
                                 {"adam", {"betas", "eps"}},
                                 {"adamw", {"betas", "eps"}},
                                 {"rmsprop", {"alpha", "eps", "momentum", "centered"}}};
  return keys;
}

const KeysByChoice& keys_by_schedule() {
  static const KeysByChoice keys{
      {"constant", {}}, {"step", {"step_size", "gamma"}}, {"cosine", {"eta_min"}}};
  return keys;
}

/// Reads `key`, and refuses the keys that only other choices would use.
std::string choose(Section& optimizer, const char* key, const KeysByChoice& choices,
                   const std::optional<std::string>& fallback) {
  std::vector<std::string> names;
  for (const auto& entry : choices) names.push_back(entry.first);
  std::string chosen = optimizer.choice(key, names, fallback);
  for (const auto& [other, keys] : choices) {
    for (const std::string& extra : keys) {
      if (!optimizer.has(extra) || std::ranges::count(choices.at(chosen), extra) > 0) continue;
      optimizer.fail_at(extra, cat('\'', extra, "' has no meaning with ", key, " = \"", chosen,
                                   "\"; remove it, or use \"", other, '"'));
    }
  }
  return chosen;
}

/// [optimizer.model] overrides keys for that network, which is the only one.
void merge_network_keys(Section& optimizer) {
  if (!optimizer.has("model")) return;
  const Tree own = optimizer.section("model").table();
  optimizer.table().erase("model");
  for (const std::string& key : own.keys()) optimizer.table().set(key, own.at(key));
}

void read_sgd(Section& optimizer, OptimizerSpec& spec) {
  spec.momentum = optimizer.real("momentum", unit_range, 0);
  spec.dampening = optimizer.real("dampening", unit_range, 0);
  spec.nesterov = optimizer.flag("nesterov", false);
  if (spec.nesterov && (spec.momentum == 0 || spec.dampening != 0)) {
    optimizer.fail_at("nesterov", "nesterov needs momentum above 0 and no dampening");
  }
}

void read_adam(Section& optimizer, OptimizerSpec& spec) {
  const std::vector<double> betas = optimizer.reals("betas", unit_range, {0.9, 0.999});
  if (betas.size() != 2 || betas[0] == 1 || betas[1] == 1) {
    optimizer.fail_at("betas", "'betas' must be two numbers below 1, such as [0.9, 0.999]");
  }
  spec.beta1 = betas[0];
  spec.beta2 = betas[1];
  spec.eps = optimizer.real("eps", not_negative, 1e-8);
}

void read_rmsprop(Section& optimizer, OptimizerSpec& spec) {
  spec.alpha = optimizer.real("alpha", unit_range, 0.99);
  spec.eps = optimizer.real("eps", not_negative, 1e-8);
  spec.momentum = optimizer.real("momentum", unit_range, 0);
  spec.centered = optimizer.flag("centered", false);
}

void read_schedule(Section& optimizer, OptimizerSpec& spec) {
  spec.schedule = choose(optimizer, "schedule", keys_by_schedule(), "constant");
  spec.warmup_steps = optimizer.integer("warmup_steps", any_count, 0);
  if (optimizer.has("schedule_steps")) {
    spec.schedule_steps = optimizer.integer("schedule_steps", positive_count);
  }
  if (spec.schedule == "cosine") spec.eta_min = optimizer.real("eta_min", not_negative, 0);
  if (spec.schedule == "step") {
    spec.step_size = optimizer.integer("step_size", positive_count);
    spec.gamma = optimizer.real("gamma", not_negative, 0.1);
  }
}

}  // namespace

OptimizerSpec read_optimizer(Section optimizer) {
  merge_network_keys(optimizer);
  optimizer.allow({"type", "lr", "weight_decay", "momentum", "dampening", "nesterov", "betas",
                   "eps", "alpha", "centered", "clip_norm", "schedule", "warmup_steps",
                   "schedule_steps", "eta_min", "step_size", "gamma"});
  OptimizerSpec spec{.type = choose(optimizer, "type", keys_by_type(), std::nullopt)};
  spec.lr = optimizer.real("lr", not_negative, spec.type == "rmsprop" ? 1e-2 : 1e-3);
  spec.weight_decay = optimizer.real("weight_decay", not_negative, spec.type == "adamw" ? 1e-2 : 0);
  if (spec.type == "sgd") read_sgd(optimizer, spec);
  if (spec.type == "adam" || spec.type == "adamw") read_adam(optimizer, spec);
  if (spec.type == "rmsprop") read_rmsprop(optimizer, spec);
  spec.clip_norm = optimizer.real("clip_norm", not_negative, 0);
  read_schedule(optimizer, spec);
  return spec;
}

}  // namespace convoy
