// The keys of a job file's plain tables, and what to say of one that is not among them.
#include <algorithm>
#include <array>

#include "parts.h"

namespace convoy {
namespace {

const KeysByChoice& keys_by_table() {
  static const KeysByChoice keys{
      {"data",
       {"train", "eval", "test", "mean", "std", "shuffle", "shuffle_window", "augment", "fold",
        "stage", "grey_to_rgb"}},
      {"optimizer",
       {"type", "lr", "weight_decay", "momentum", "dampening", "nesterov", "betas", "eps", "alpha",
        "centered", "clip_norm", "schedule", "warmup_steps", "schedule_steps", "restarts",
        "eta_min", "step_size", "gamma"}},
      {"train",
       {"epochs", "steps", "batch", "micro_batch", "seed", "precision", "init", "check_init",
        "checkpoint_every", "keep_checkpoints", "eval_every", "log_every", "select_by",
        "patience"}},
      {"resources",
       {"device", "transport", "nodes", "ranks", "threads", "memory", "gpu_memory", "gpu_type",
        "data_memory", "walltime", "site"}}};
  return keys;
}

/// What other frameworks and schedulers call our keys.
constexpr auto synonyms =
    std::to_array<std::pair<const char*, const char*>>({{"learning_rate", "lr"},
                                                        {"filters", "channels"},
                                                        {"out_features", "channels"},
                                                        {"out_channels", "units"},
                                                        {"channels", "units"},
                                                        {"units", "channels"},
                                                        {"rate", "p"},
                                                        {"probability", "p"},
                                                        {"epsilon", "eps"},
                                                        {"max_norm", "clip_norm"},
                                                        {"min_lr", "eta_min"},
                                                        {"T_max", "schedule_steps"},
                                                        {"partition", "queue"},
                                                        {"project", "account"},
                                                        {"val", "eval"},
                                                        {"validation", "eval"}});

}  // namespace

const std::vector<std::string>& keys_of_table(const std::string& table) {
  return keys_by_table().at(table);
}

std::string fix_for_key(const std::string& key, const std::vector<std::string>& keys,
                        const std::string& title) {
  if (key == "in_channels" || key == "in_features") return "remove it: input sizes are inferred";
  for (const auto& [theirs, ours] : synonyms) {
    if (key == theirs && std::ranges::count(keys, ours) > 0) return suggest(ours, keys);
  }
  const auto is_titled = [&](const auto& table) {
    return title == fmt::format("[{}]", table.first);
  };
  if (title == "top level" || title == "[task]" ||
      std::ranges::any_of(keys_by_table(), is_titled)) {
    for (const auto& [table, own] : keys_by_table()) {
      if (std::ranges::count(own, key) > 0) return fmt::format("it belongs under [{}]", table);
    }
  }
  return suggest(key, keys);
}

}  // namespace convoy
