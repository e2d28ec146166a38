// The keys of a job file's plain tables, and what to say of a key or a choice that is unknown.
#include <array>

#include "convoy/job/tables.h"

namespace convoy {
namespace {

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

bool is_missing_feature(const std::string& name) {
  // As bare_name() writes them: layers, optimizers, schedules, losses, modes and precisions.
  static const std::vector<std::string> missing = split(
      "celu elu glu hardshrink hardsigmoid hardswish hardtanh logsigmoid logsoftmax mish "
      "prelu relu6 rrelu selu softmax softplus softsign tanhshrink conv1d "
      "convtranspose1d maxpool1d avgpool1d adaptivemaxpool globalmaxpool maxunpool lppool "
      "reflect replicate rmsnorm localresponsenorm alphadropout embeddingbag rnn bilstm convlstm "
      "transformer pixelshuffle adadelta adafactor adagrad adamax "
      "asgd lamb lars lbfgs lion nadam radam rprop sparseadam cyclic exponential multistep "
      "onecycle plateau dice focal huber smoothl1 bicubic area nearest-exact fp8 fp64",
      ' ');
  return is_among(bare_name(name), missing);
}

/// Says what to do about a `key` that is not among the `keys` of its table.
std::string fix_for_key(const std::string& key, const std::vector<std::string>& keys,
                        const KeysByChoice* tables) {
  if (key == "in_channels" || key == "in_features") return "remove it: input sizes are inferred";
  for (const auto& [theirs, ours] : synonyms) {
    if (key == theirs && is_among(ours, keys)) return suggest(ours, keys);
  }
  if (tables != nullptr) {
    for (const auto& [table, own] : *tables) {
      if (is_among(key, own)) return fmt::format("it belongs under [{}]", table);
    }
  }
  return suggest(key, keys);
}

}  // namespace

const KeysByChoice& keys_by_table() {
  static const KeysByChoice keys{
      {"data",
       {"train", "eval", "test", "mean", "std", "shuffle", "shuffle_window", "augment", "fold",
        "stage", "grey_to_rgb", "patch", "spacing", "z_score", "window"}},
      {"train",
       {"epochs", "steps", "batch", "micro_batch", "seed", "precision", "init", "check_init",
        "copy_frozen", "checkpoint_every", "keep_checkpoints", "eval_every", "log_every",
        "select_by", "patience"}},
      {"resources",
       {"device", "transport", "nodes", "ranks", "threads", "memory", "gpu_memory", "gpu_type",
        "data_memory", "walltime", "site"}}};
  return keys;
}

void Section::allow(const std::vector<std::string>& keys) const {
  for (const std::string& key : table_->keys()) {
    if (is_among(key, keys)) continue;
    fail_at(key, "unknown key '{}'; {}", key, fix_for_key(key, keys, tables_));
  }
}

std::string bare_name(const std::string& name) {
  std::string bare = replace_all(lowercase(trim(name)), "_", "");
  if (bare.ends_with("2d") || bare.ends_with("3d")) bare.resize(bare.size() - 2);
  return bare;
}

std::string describe_unknown(std::string_view what, const std::string& typed,
                             const std::vector<std::string>& choices) {
  if (!is_missing_feature(typed)) {
    return fmt::format("unknown {} '{}'; {}", what, typed, suggest(typed, choices));
  }
  return fmt::format("convoy does not have the {} '{}'; it has {}", what, typed, join(choices));
}

}  // namespace convoy
