#include "submodules.h"

#include <fnmatch.h>

#include <algorithm>

#include "flat_graph.h"

namespace convoy {
namespace {

std::string parent_path_of(const std::string& path) {
  return contains(path, ".") ? path.substr(0, path.rfind('.')) : "";
}

std::string last_part_of(const std::string& path) {
  return path.substr(path.rfind('.') + 1);
}

/// Calls use() with each node, and with those of its subgraphs after it.
void visit_all_nodes(const pt2::Graph& graph, const std::function<void(const pt2::Node&)>& use) {
  for (const pt2::Node& node : graph.nodes) {
    use(node);
    for (const pt2::NamedArgument& input : node.inputs) {
      if (input.value.graph) visit_all_nodes(*input.value.graph, use);
    }
  }
}

/// The path up to its first index, such as "layer1.0" for "layer1.0.conv1". That is one block of a
/// list. A layer outside all lists is a stage by itself.
std::string usual_stage_of(const std::string& path) {
  std::vector<std::string> parts = split(path, '.');
  const auto index = std::ranges::find_if(parts, is_digits);
  if (index != parts.end()) parts.erase(index + 1, parts.end());
  return join(parts, ".");
}

/// What no_decay calls a parameter that lies in no layer of its own.
std::string kind_of_loose_parameter(const std::string& name) {
  const std::string word = lowercase(last_part_of(name));
  if (word.starts_with("pos") || contains(word, "_pos")) return "positions";
  return word.ends_with("token") || word.ends_with("tokens") ? "class_token" : "parameter";
}

}  // namespace

const std::vector<std::string>& submodule_keys() {
  static const std::vector<std::string> keys{"frozen", "lr_scale", "init", "placement", "lora"};
  return keys;
}

Submodules::Submodules(const NetworkSpec& network)
    : network_(network), program_(network.module->archive->program()) {
  std::set<std::string> paths(program_.modules.begin(), program_.modules.end());
  for (const auto& [value, tensor] : program_.stored) {
    ++name_counts_[tensor.owner];
    if (tensor.role != pt2::StoredTensor::Role::parameter) continue;
    for (std::string path = tensor.name; !path.empty(); path = parent_path_of(path)) {
      paths.insert(path);
    }
  }
  paths.erase("");
  paths_.assign(paths.begin(), paths.end());
  visit_all_nodes(program_.graph, [&](const pt2::Node& node) { note_node(node); });
  for (const auto& [matrix, module] : adapting_modules_) {
    if (!otherwise_used_.contains(matrix)) linears_.insert(module);
  }
}

void Submodules::note_node(const pt2::Node& node) {
  classes_.emplace(node.module, last_part_of(node.module_class));
  const auto note_value = [&](const std::string& value) {
    const auto found = program_.stored.find(value);
    if (found == program_.stored.end()) return;
    const pt2::StoredTensor& tensor = found->second;
    if (tensor.role != pt2::StoredTensor::Role::parameter) return;
    if (seen_.insert(tensor.owner).second) parameters_.push_back(tensor.owner);
    const bool is_linear = is_among(node.op, {"linear", "addmm"}) && tensor.meta.shape.size() == 2;
    if (is_linear) last_linear_ = tensor.owner;
    // Adapters are merged into their matrix on export, which would change its other uses too.
    if (is_linear && name_counts_[tensor.owner] == 1 &&
        !aten::adaptable_layer(node.module, tensor.owner).empty()) {
      adapting_modules_[tensor.owner] = node.module;
    } else {
      otherwise_used_.insert(tensor.owner);
    }
  };
  std::ranges::for_each(aten::values_read_by(node), note_value);
}

bool Submodules::names(const Tree& entry, const std::string& path) const {
  if (entry.has("type")) {
    const auto found = classes_.find(path);
    if (found == classes_.end() || bare_name(found->second) != bare_name(entry.at("type").text())) {
      return false;
    }
  }
  return fnmatch(entry.text_or("name", "*").c_str(), path.c_str(), 0) == 0;
}

std::optional<size_t> Submodules::depth_of_match(const Tree& entry, const std::string& path) const {
  std::optional<size_t> depth;
  for (std::string part = path; !part.empty(); part = parent_path_of(part)) {
    if (names(entry, part)) depth = part.size();
  }
  return depth;
}

Tree Submodules::keys_of_part(const std::string& path) const {
  const Tree& own = network_.module->keys;
  std::multimap<size_t, const Tree*> tables{{0, &own}};
  for (const Tree& entry : own.get("modules").items()) {
    if (const auto depth = depth_of_match(entry, path)) tables.emplace(*depth, &entry);
  }
  Tree keys = Tree::table();
  for (const auto& [depth, table] : tables) {
    for (const std::string& key : table->keys()) {
      if (key == "stage" || is_among(key, submodule_keys())) keys.set(key, table->at(key));
    }
  }
  return keys;
}

aten::ModuleTreatment Submodules::treatment(const std::string& path) const {
  Tree table = keys_of_part(path);
  Section keys(table, fmt::format("[networks.{}]", network_.name));
  aten::ModuleTreatment treatment{treatment_of(keys)};
  if (linears_.contains(path)) treatment.lora = read_lora(keys);
  return treatment;
}

void Submodules::require_adapted(const Section& owner,
                                 const std::function<bool(const std::string&)>& is_own) const {
  if (!read_lora(owner) || std::ranges::any_of(linears_, is_own)) return;
  owner.fail_at("lora",
                "'lora' is for linear layers whose weight is not tied, and reaches none from here; "
                "remove it");
}

void Submodules::check_entry(Section entry) const {
  std::vector<std::string> keys = submodule_keys();
  keys.insert(keys.end(), {"name", "type", "stage"});
  entry.allow(keys);
  if (entry.has("name", Tree::Kind::integer)) {
    entry.table().set("name", fmt::to_string(entry.integer("name", any_count)));
  }
  const std::string name = entry.has("name") || !entry.has("type") ? entry.text("name") : "*";
  const std::string type = entry.has("type") ? entry.text("type") : "";
  if (entry.has("stage")) entry.text("stage");
  Tree checked = entry.table();  // A default in an entry would override what it inherits.
  Section without_defaults(checked, fmt::format("[networks.{}]", network_.name));
  treatment_of(without_defaults);

  const Path& file = network_.module->file;
  const auto is_named = [&](const std::string& path) { return names(entry.table(), path); };
  if (std::ranges::none_of(paths_, is_named)) {
    if (!type.empty()) {
      std::set<std::string> classes;
      for (const auto& [path, own] : classes_) classes.insert(own);
      classes.erase("");
      entry.fail("{} has no submodule '{}' of the type '{}'; {}", file, name, type,
                 suggest(type, {classes.begin(), classes.end()}));
    }
    const std::string nearest = nearest_word(name, paths_);
    const auto is_top = [](const std::string& path) { return !contains(path, "."); };
    entry.fail("{} has no submodule or parameter '{}'; {}", file, name,
               nearest.empty()
                   ? fmt::format("give a whole path, in which * stands for any text. At "
                                 "the top it has {}",
                                 join_first(filtered(paths_, is_top), ", ", 12))
                   : fmt::format("did you mean '{}'?", nearest));
  }
  require_adapted(entry, [&](const std::string& path) {
    return depth_of_match(entry.table(), path).has_value();
  });
}

void Submodules::check(Section table) const {
  treatment_of(table);
  table.flag("frozen", false);
  table.real("lr_scale", not_negative, 1);
  table.flag("init", true);
  require_adapted(table, [](const std::string& /*path*/) { return true; });
  if (!table.has("modules")) return;
  Tree& entries = *table.table().find("modules");
  const auto is_table = [](const Tree& entry) { return entry.is(Tree::Kind::table); };
  if (!entries.is(Tree::Kind::list) || !std::ranges::all_of(entries.items(), is_table)) {
    table.fail_at("modules",
                  "'modules' must be a list of tables, as in "
                  "modules = [{ name = \"fc\", lr_scale = 10 }]");
  }
  for (Tree& entry : entries.items()) {
    check_entry({entry, fmt::format("modules of [networks.{}]", network_.name)});
  }
}

bool Submodules::trains_batch_norm() const {
  bool trains = false;
  visit_all_nodes(program_.graph, [&](const pt2::Node& node) {
    if (trains || !contains(node.op, "batch_norm") || node.op.ends_with("no_training")) return;
    const auto flag = std::ranges::find(node.inputs, "training", &pt2::NamedArgument::name);
    trains = (flag == node.inputs.end() || flag->value.integer != 0) &&
             !treatment(node.module).layer.is_frozen;
  });
  return trains;
}

NamedLayer Submodules::layer_of(const std::string& parameter) const {
  const std::string parent = parent_path_of(parameter);
  const std::string own_class = classes_.contains(parent) ? classes_.at(parent) : "";
  const std::string word = last_part_of(parameter);
  NamedLayer layer{.name = parent, .type = "layer"};
  if (contains(own_class, "Norm")) {
    layer.type = "norm";
  } else if (own_class == "Embedding") {
    layer.type = "embedding";
  } else if (!word.starts_with("weight") && !word.starts_with("bias")) {
    layer = {.name = parameter, .type = kind_of_loose_parameter(parameter)};
  }
  if (layer.name.empty()) layer.name = parameter;
  layer.stage = keys_of_part(parameter).text_or("stage", usual_stage_of(layer.name));
  return layer;
}

std::vector<NamedLayer> Submodules::layers() const {
  std::vector<NamedLayer> layers;
  std::set<std::string> listed;
  for (const std::string& parameter : parameters_) {
    NamedLayer layer = layer_of(parameter);
    if (listed.insert(layer.name).second) layers.push_back(std::move(layer));
  }
  return layers;
}

}  // namespace convoy
