// The resolved job: writing it down, and comparing it with an earlier one.
#include <array>

#include "convoy/job/tables.h"

namespace convoy {
namespace {

Tree table_of_network(const NetworkSpec& network) {
  if (network.module) return network.module->keys;
  Tree layers = Tree::list();
  int previous = LayerSpec::network_input;
  for (const LayerSpec& layer : network.layers) {
    Tree table = layer.table;
    if (layer.inputs == std::vector{previous++}) table.erase("from");
    // The list is flat, so only this key tells which layers came from one block.
    if (network.optimizer.layer_decay != 1 && layer.stage != layer.name)
      table.set("stage", layer.stage);
    layers.push(std::move(table));
  }
  // On the network and not on each layer, where they would override a later --set for the network.
  Tree table = inherited_defaults();
  table.set("layers", layers);
  return table;
}

bool leaves_result_alone(const std::string& key) {
  constexpr auto keys = std::to_array<std::string_view>(
      {"name", "format_version", "resources", "data.stage", "data.eval", "data.test",
       "data.patch.overlap", "task.features", "train.check_init", "train.copy_frozen",
       "train.epochs", "train.steps", "train.eval_every", "train.log_every", "train.select_by",
       "train.patience", "train.checkpoint_every", "train.keep_checkpoints"});
  // Files move. Checkpoints know the data by its fingerprint.
  const bool is_training_file = key.starts_with("data.train.") && key.ends_with(".file");
  // A module is known by its hashes.
  const bool is_placement =
      key.starts_with("networks.") && (key.ends_with(".placement") || key.ends_with(".file"));
  const bool is_end_of_schedule = key.starts_with("optimizer.") &&
                                  (key.ends_with(".schedule_steps") || key.ends_with(".restarts"));
  return is_training_file || is_placement || is_end_of_schedule || is_among(key, keys);
}

/// The value that a resolved job means by leaving the key out. Null for most keys.
const Tree* implied_value(const std::string& key) {
  static const Tree of_layers = inherited_defaults();
  static const Tree of_task = Tree::table(
      {{"task.label_smoothing", 0.0}, {"task.multi_label", false}, {"task.standardize", false}});
  return key.starts_with("networks.") ? of_layers.find(key.substr(key.rfind('.') + 1))
                                      : of_task.find(key);
}

bool is_number(const Tree& value) {
  return value.is(Tree::Kind::integer) || value.is(Tree::Kind::real);
}

void compare(const Tree* before, const Tree* after, const std::string& key,
             std::vector<std::string>& found);

void compare_children(const Tree& before, const Tree& after, const std::string& key,
                      std::vector<std::string>& found) {
  const std::string prefix = key.empty() ? "" : key + ".";
  if (before.is(Tree::Kind::list)) {
    for (size_t i = 0; i < before.items().size(); ++i) {
      compare(&before.items()[i], &after.items()[i], fmt::format("{}{}", prefix, i), found);
    }
    return;
  }
  for (const std::string& name : before.keys()) {
    compare(before.find(name), after.find(name), prefix + name, found);
  }
  for (const std::string& name : after.keys()) {
    if (before.find(name) == nullptr) compare(nullptr, after.find(name), prefix + name, found);
  }
}

void compare(const Tree* before, const Tree* after, const std::string& key,
             std::vector<std::string>& found) {
  if (leaves_result_alone(key)) return;
  if (before == nullptr) before = implied_value(key);
  if (after == nullptr) after = implied_value(key);
  if (before != nullptr && after != nullptr) {
    const auto both = [&](Tree::Kind kind) { return before->is(kind) && after->is(kind); };
    if (both(Tree::Kind::table) ||
        (both(Tree::Kind::list) && before->items().size() == after->items().size())) {
      return compare_children(*before, *after, key, found);
    }
    if (both(Tree::Kind::integer) || !is_number(*before) || !is_number(*after)
            ? to_json(*before) == to_json(*after)
            : before->real() == after->real()) {
      return;
    }
  }
  const auto show = [](const Tree* value) {
    if (value == nullptr) return std::string("unset");
    return value->items().empty() ? to_json(*value) : value->describe();
  };
  found.push_back(fmt::format("{} was {} and is now {}", key, show(before), show(after)));
}

/// An entry of `modules` that only places a submodule leaves the result alone.
void drop_placements(Tree& network) {
  Tree* entries = network.find("modules");
  if (entries == nullptr) return;
  std::erase_if(entries->items(), [](const Tree& entry) {
    return std::ranges::all_of(entry.keys(), [](const std::string& key) {
      return is_among(key, {"name", "type", "placement"});
    });
  });
  if (entries->items().empty()) network.erase("modules");
}

}  // namespace

std::string JobSpec::to_toml() const {
  Tree file = resolved;
  Tree& tables = file.set("networks", Tree::table());
  for (const NetworkSpec& network : networks) tables.set(network.name, table_of_network(network));
  return job_file_text(file);
}

std::vector<std::string> differences_in_result(const Tree& before, const Tree& after) {
  std::vector<std::string> found;
  compare(&before, &after, "", found);
  return found;
}

std::vector<std::string> differences_from_record(Tree recorded, JobSpec job) {
  for (Tree* task : {recorded.find("task"), job.resolved.find("task")}) {
    if (task == nullptr) continue;
    for (const std::string& key : job.task.evaluation_keys) task->erase(key);
  }
  // The model's choice of a tile follows from keys that are compared, and a record may lack it.
  for (NetworkSpec& network : job.networks) {
    if (network.module) {
      drop_placements(network.module->keys);
      if (recorded.at("networks").has(network.name)) {
        drop_placements(*recorded.find("networks")->find(network.name));
      }
      continue;
    }
    Tree& last = network.layers.back().table;
    const std::vector<Tree>& layers =
        recorded.at("networks").get(network.name).get("layers").items();
    const bool is_recorded = !layers.empty() && layers.back().has("tile");
    if (!is_recorded && last.get("tile").origin == LayerSpec::chosen_by_model) last.erase("tile");
  }
  return differences_in_result(recorded, parse_toml(job.to_toml(), job.name));
}

void take_recorded_defaults(Tree& job, const Tree& recorded) {
  Tree* train = job.find("train");
  const Tree& earlier = recorded.get("train");
  // With another batch it is another job, which that run's micro-batch may not even divide.
  if (train == nullptr || !is_number(train->get("batch")) ||
      train->at("batch").real() != earlier.real_or("batch", 0)) {
    return;
  }
  // Only the defaults that have changed are taken. Were all, then deleting a line such as
  // `flip = true` would pass for no change, and the run would go on as if the line were there.
  for (const char* key : {"micro_batch", "log_every"}) {
    if (!train->has(key) && earlier.has(key)) train->set(key, earlier.at(key));
  }
}

}  // namespace convoy
