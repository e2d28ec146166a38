// Names for the leaves of forward()'s arguments and results, from PyTorch's serialised pytrees.
#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "schema.h"

namespace convoy::pt2 {
namespace {

const Tree& root_signature(const Tree& graph_module) {
  const std::vector<Tree>& calls = list_items(graph_module.at("module_call_graph"));
  if (calls.empty()) throw InputError("it lacks the signature of forward()");
  return calls[0].at("signature");
}

/// The text is JSON: a list of the pytree's version and its root.
Tree parse_pytree(const Tree& text) {
  Tree both = parse_json(text.text(), "signature", input_limit::json_values);
  if (list_items(both).size() != 2 || both.items()[0].integer() != 1) {
    throw InputError("its signature has an unknown form; export it with PyTorch 2.10 to 2.13");
  }
  return std::move(both.items()[1]);
}

/// The keys of a dict, a named tuple, a dataclass or a ModelOutput. Else null.
Tree container_keys(const Tree& container, const Tree& graph_module) {
  const Tree& context = container.get("context");
  if (!context.is(Tree::Kind::text)) return context.get("dict_context");
  if (!context.text().starts_with('[')) {
    return graph_module.get("treespec_namedtuple_fields").get(context.text()).get("field_names");
  }
  const Tree keys = parse_json(context.text(), "signature", input_limit::json_values);
  // A dataclass has two lists: its fields that have values, and those that are None.
  const bool is_dataclass = !keys.items().empty() && keys.items()[0].is(Tree::Kind::list);
  return is_dataclass ? keys.items()[0] : keys;
}

/// `keys` names the container's children. Those that it lacks go by their numbers.
void name_leaves(const Tree& container, const Tree& keys, const std::string& prefix,
                 const Tree& graph_module, std::vector<std::string>& names) {
  const std::vector<Tree>& children = list_items(container.at("children_spec"));
  for (size_t i = 0; i < children.size(); ++i) {
    const Tree key = i < keys.items().size() ? keys.items()[i] : Tree(i);
    const std::string name = prefix + (key.is(Tree::Kind::text) ? key.text() : to_json(key));
    if (std::ssize(name) > input_limit::layer_name_bytes) {
      throw InputError("the name of an argument or a result is over the limit of {} bytes",
                       input_limit::layer_name_bytes);
    }
    const Tree& child = children[i];
    if (child.get("type").is(Tree::Kind::null)) {
      names.push_back(name);
    } else {
      name_leaves(child, container_keys(child, graph_module), name + ".", graph_module, names);
    }
  }
}

}  // namespace

std::vector<std::string> argument_names(const Tree& graph_module) {
  const Tree& signature = root_signature(graph_module);
  const Tree root = parse_pytree(signature.at("in_spec"));
  const std::vector<Tree>& groups = list_items(root.at("children_spec"));
  if (groups.size() != 2) throw InputError("its signature lacks forward()'s arguments");
  std::vector<std::string> names;
  name_leaves(groups[0], signature.get("forward_arg_names"), "", graph_module, names);
  name_leaves(groups[1], container_keys(groups[1], graph_module), "", graph_module, names);
  return names;
}

std::vector<std::string> result_names(const Tree& graph_module) {
  const Tree root = parse_pytree(root_signature(graph_module).at("out_spec"));
  if (root.get("type").is(Tree::Kind::null)) return {""};
  std::vector<std::string> names;
  name_leaves(root, container_keys(root, graph_module), "", graph_module, names);
  return names;
}

}  // namespace convoy::pt2
