// The [optimizer] table: the keys that all types share, and each network's part of them.
#include <algorithm>
#include <set>

#include "optimizer.h"

namespace convoy {
namespace {

const KeysByChoice& keys_by_schedule() {
  static const KeysByChoice keys{{"constant", {}},
                                 {"step", {"step_size", "gamma"}},
                                 {"cosine", {"eta_min", "restarts"}},
                                 {"polynomial", {"power", "eta_min", "restarts"}}};
  return keys;
}

std::vector<int64_t> read_restarts(Section& optimizer) {
  std::vector<int64_t> steps = optimizer.integers("restarts", positive_count);
  if (std::ranges::adjacent_find(steps, std::greater_equal()) != steps.end()) {
    optimizer.fail_at("restarts", "'restarts' must list steps in rising order, each once");
  }
  optimizer.table().set("restarts", Tree::list_of(steps)).origin = optimizer.table().origin;
  return steps;
}

void read_schedule(Section& optimizer, OptimizerSpec& spec) {
  spec.schedule = optimizer.choose("schedule", keys_by_schedule(), "constant");
  spec.warmup_steps = optimizer.integer("warmup_steps", any_count, 0);
  if (optimizer.has("schedule_steps")) {
    spec.schedule_steps = optimizer.integer("schedule_steps", positive_count);
  }
  if (spec.schedule == "polynomial") spec.power = optimizer.real("power", not_negative, 0.9);
  if (spec.anneals()) spec.eta_min = optimizer.real("eta_min", not_negative, 0);
  if (optimizer.has("restarts")) spec.restarts = read_restarts(optimizer);
  if (spec.schedule == "step") {
    spec.step_size = optimizer.integer("step_size", positive_count);
    spec.gamma = optimizer.real("gamma", not_negative, 0.1);
  }
}

/// These keys have no defaults in the resolved job.
void read_parameter_groups(Section& optimizer, OptimizerSpec& spec) {
  if (optimizer.has("layer_decay")) spec.layer_decay = optimizer.real("layer_decay", unit_range);
  if (spec.layer_decay == 0) {
    optimizer.fail_at("layer_decay",
                      "layer_decay must be above 0; for one rate in all layers, write 1");
  }
  const std::vector<std::string> kinds{"bias", "norm", "embedding", "positions", "class_token"};
  spec.no_decay = transformed(optimizer.texts("no_decay"), lowercase);
  for (const std::string& kind : spec.no_decay) {
    if (is_among(kind, kinds)) continue;
    optimizer.fail_at("no_decay", "'no_decay' has the unknown kind of parameter '{}'; {}", kind,
                      suggest(kind, kinds));
  }
}

OptimizerSpec read_optimizer(Section optimizer) {
  optimizer.allow(keys_of_optimizer_table());
  OptimizerSpec spec{.type = optimizer.choose("type", keys_by_optimizer())};
  spec.lr = optimizer.real("lr", not_negative, optimizer_types().at(spec.type).traits.default_lr);
  read_optimizer_keys(spec.type, optimizer);
  spec.table = optimizer.table();
  spec.clip_norm = optimizer.real("clip_norm", not_negative, 0);
  read_schedule(optimizer, spec);
  read_parameter_groups(optimizer, spec);
  return spec;
}

/// Whether `key` belongs to some of the choices, but not to the one that `own` makes at `choice`.
bool is_for_other_choice(const std::string& key, const Tree& own, const char* choice,
                         const KeysByChoice& choices) {
  if (!own.get(choice).is(Tree::Kind::text)) return false;
  bool is_listed = false;
  for (const auto& [name, keys] : choices) {
    if (!is_among(key, keys)) continue;
    if (name == lowercase(own.at(choice).text())) return false;
    is_listed = true;
  }
  return is_listed;
}

/// `own` with the keys of `shared` that it lacks and has a use for, which it notes in `used`.
Tree with_shared_keys(Tree own, const Tree& shared, std::set<std::string>& used) {
  const Tree written = own;
  for (const std::string& key : shared.keys()) {
    if (written.has(key) || is_for_other_choice(key, written, "type", keys_by_optimizer()) ||
        is_for_other_choice(key, written, "schedule", keys_by_schedule())) {
      continue;
    }
    own.set(key, shared.at(key));
    used.insert(key);
  }
  return own;
}

/// In the resolved job each network has all its keys, and only schedule_steps is shared.
void read_own_optimizers(Section& optimizer, std::vector<NetworkSpec>& networks) {
  Tree shared = optimizer.table();
  for (const NetworkSpec& network : networks) shared.erase(network.name);
  std::set<std::string> used{"schedule_steps"};
  for (NetworkSpec& network : networks) {
    Section own = optimizer.section(network.name);
    const bool has_own_length = own.has("schedule_steps");
    own.table() = with_shared_keys(own.table(), shared, used);
    network.optimizer = read_optimizer(own);
    if (!has_own_length) own.table().erase("schedule_steps");
  }
  for (const std::string& key : shared.keys()) {
    if (!used.contains(key)) {
      optimizer.fail_at(key,
                        "no network would use this '{}', since each has its own keys; set "
                        "optimizer.{}.{} or optimizer.{}.{}",
                        key, networks[0].name, key, networks[1].name, key);
    }
    if (key != "schedule_steps") optimizer.table().erase(key);
  }
}

}  // namespace

const std::vector<std::string>& keys_of_optimizer_table() {
  static const std::vector<std::string> keys = [] {
    std::set<std::string> all{"type",        "lr",           "clip_norm",
                              "schedule",    "warmup_steps", "schedule_steps",
                              "layer_decay", "no_decay"};
    for (const KeysByChoice& choices : {keys_by_optimizer(), keys_by_schedule()}) {
      for (const auto& [choice, own] : choices) all.insert(own.begin(), own.end());
    }
    return std::vector(all.begin(), all.end());
  }();
  return keys;
}

void read_optimizers(Section optimizer, const TaskSpec& task, std::vector<NetworkSpec>& networks) {
  if (task.has_optimizer_per_network) return read_own_optimizers(optimizer, networks);
  for (const NetworkSpec& network : networks) {
    if (!optimizer.has(network.name)) continue;
    if (networks.size() > 1) {
      optimizer.fail_at(
          network.name,
          "the {} and the {} learn together, with one optimizer; move these keys to [optimizer]",
          networks[0].name, networks[1].name);
    }
    const Tree own = optimizer.section(network.name).table();
    optimizer.table().erase(network.name);
    optimizer.table().merge(own);
  }
  for (NetworkSpec& network : networks) network.optimizer = read_optimizer(optimizer);
}

}  // namespace convoy
