// Graphs, their nodes and the types of their tensors.
#include <cmath>
#include <set>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "schema.h"

namespace convoy::pt2 {
namespace {

constexpr int64_t schema_major = 8;
constexpr int64_t schema_minor = 20;

/// JSON has no words for numbers that are not finite, so the exporter writes them as strings.
double real_of(const Tree& json) {
  if (!json.is(Tree::Kind::text)) return json.real();
  if (json.text() == "Infinity") return HUGE_VAL;
  if (json.text() == "-Infinity") return -HUGE_VAL;
  return json.text() == "NaN" ? std::nan("") : json.real();
}

/// Python's True is an int, so the exporter may write it as one.
int64_t integer_of(const Tree& json) {
  return json.is(Tree::Kind::boolean) ? static_cast<int64_t>(json.boolean()) : json.integer();
}

std::string enum_name(const Tree& code, const std::vector<std::string>& names) {
  const int64_t index = code.integer();
  return index > 0 && index <= std::ssize(names) ? names[index - 1] : "unknown";
}

/// For each kind of list, the kind of its items. Those without one are unions.
const std::map<std::string_view, std::string_view>& list_kinds() {
  static const std::map<std::string_view, std::string_view> kinds{
      {"as_tensors", "as_tensor"}, {"as_ints", "as_int"},
      {"as_floats", "as_float"},   {"as_strings", "as_string"},
      {"as_bools", "as_bool"},     {"as_nested_tensors", "as_tensors"},
      {"as_int_lists", "as_ints"}, {"as_float_lists", "as_floats"},
      {"as_sym_ints", ""},         {"as_sym_bools", ""},
      {"as_sym_floats", ""},       {"as_optional_tensors", ""}};
  return kinds;
}

/// Arguments that only PyTorch's ops for devices, or ops that convoy lacks, take.
std::optional<std::string> described(std::string_view kind, const Tree& json) {
  if (kind == "as_string" || kind == "as_operator") return json.text();
  if (kind == "as_device") return json.at("type").text();
  if (kind == "as_memory_format") {
    return enum_name(json,
                     {"contiguous_format", "channels_last", "channels_last_3d", "preserve_format"});
  }
  if (kind == "as_layout") {
    return enum_name(json, {"sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc",
                            "mkldnn", "strided"});
  }
  if (kind == "as_complex") return "a complex number";
  if (kind == "as_custom_obj") return "a custom object";
  if (kind == "as_string_to_argument") return "a dict";
  return {};
}

void name_op(std::string_view target, Node& node) {
  constexpr std::string_view registered = "torch.ops.";
  if (target.starts_with(registered)) {
    target.remove_prefix(registered.size());
    if (const size_t dot = target.rfind('.'); dot != target.find('.')) {
      node.overload = target.substr(dot + 1);
      target = target.substr(0, dot);
    }
    if (target.starts_with("aten.")) target.remove_prefix(target.find('.') + 1);
  }
  node.op = target;
}

void for_each_value(const Argument& argument, const std::function<void(const std::string&)>& use) {
  if (argument.kind == Argument::Kind::value) use(argument.text);
  for (const Argument& item : argument.items) for_each_value(item, use);
}

void require_defined_names(const Graph& graph) {
  std::set<std::string_view> defined;
  const auto define = [&](const std::string& name) {
    if (!name.empty() && defined.insert(name).second) return;
    throw InputError("its graph defines the value '{}' twice, or one without a name", name);
  };
  const auto require = [&](const std::string& name) {
    if (!defined.contains(name)) throw InputError("its graph reads '{}' before it is set", name);
  };
  for (const std::string& input : graph.inputs) {
    if (!input.empty()) define(input);
  }
  for (const Node& node : graph.nodes) {
    for (const NamedArgument& input : node.inputs) for_each_value(input.value, require);
    for (const Argument& output : node.outputs) for_each_value(output, define);
  }
  for (const Argument& output : graph.outputs) for_each_value(output, require);
}

bool is_blank(const Tree& json) {
  switch (json.kind()) {
    case Tree::Kind::boolean:
      return !json.boolean();
    case Tree::Kind::text:
      return json.text().empty();
    case Tree::Kind::integer:
    case Tree::Kind::real:
      return false;
    default:
      return json.items().empty();
  }
}

}  // namespace

std::pair<const std::string&, const Tree&> alternative(const Tree& choice) {
  if (choice.keys().size() != 1) {
    throw InputError("expected a table of one key, but found {}", choice.describe());
  }
  return {choice.keys()[0], choice.items()[0]};
}

const std::vector<Tree>& list_items(const Tree& list) {
  if (!list.is(Tree::Kind::list))
    throw InputError("expected a list, but found {}", list.describe());
  return list.items();
}

std::string dtype_name(int64_t code) {
  static const std::map<int64_t, std::string> names{{1, "uint8"},
                                                    {2, "int8"},
                                                    {3, "int16"},
                                                    {4, "int32"},
                                                    {5, "int64"},
                                                    {6, "float16"},
                                                    {7, "float32"},
                                                    {8, "float64"},
                                                    {9, "complex32"},
                                                    {10, "complex64"},
                                                    {11, "complex128"},
                                                    {12, "bool"},
                                                    {13, "bfloat16"},
                                                    {28, "uint16"},
                                                    {29, "float8_e4m3fn"},
                                                    {30, "float8_e5m2"},
                                                    {31, "float8_e4m3fnuz"},
                                                    {32, "float8_e5m2fnuz"},
                                                    {33, "float8_e8m0fnu"},
                                                    {34, "uint32"},
                                                    {35, "uint64"}};
  const auto found = names.find(code);
  if (found != names.end()) return found->second;
  throw InputError("it has tensors of PyTorch's type {}, which convoy does not know", code);
}

TensorMeta parse_meta(const Tree& meta) {
  TensorMeta result{.dtype = dtype_name(meta.at("dtype").integer())};
  if (result.dtype == "bool") result.scalar = Scalar::boolean;
  if (contains(result.dtype, "int")) result.scalar = Scalar::integer;
  const std::vector<Tree>& sizes = list_items(meta.at("sizes"));
  if (std::ssize(sizes) > input_limit::pt2_axes) {
    throw InputError("a tensor is over the limit of {} axes", input_limit::pt2_axes);
  }
  int64_t bound = 1;  // It throws where any product of the extents would overflow.
  for (const Tree& size : sizes) {
    // An extent that depends on the data has no example, and reads as 0.
    const bool is_symbolic = size.has("as_expr");
    const int64_t extent = is_symbolic ? size.at("as_expr").get("hint").integer_or("as_int", 0)
                                       : size.at("as_int").integer();
    if (extent < 0) throw InputError("a tensor has the extent {}", extent);
    bound = checked_mul(bound, std::max<int64_t>(extent, 1));
    result.shape.push_back(extent);
    result.is_symbolic.push_back(is_symbolic);
  }
  for (const Tree& stride : meta.get("strides").items()) {
    result.strides.push_back(
        stride.get("as_expr").get("hint").integer_or("as_int", stride.integer_or("as_int", 0)));
  }
  return result;
}

GraphParser::GraphParser(const Tree& exported)
    : torch_version_(exported.text_or("torch_version", "of an unknown version")) {
  const int64_t major = exported.at("schema_version").at("major").integer();
  const int64_t minor = exported.at("schema_version").at("minor").integer();
  if (major != schema_major) {
    throw InputError(
        "PyTorch {} wrote it in schema {}.{}, but this convoy reads schema {}; export it with "
        "PyTorch 2.10 to 2.13{}",
        torch_version_, major, minor, schema_major,
        major > schema_major ? ", or use a newer convoy" : "");
  }
  is_newer_ = minor > schema_minor;
}

void GraphParser::refuse_unknown(std::string_view what) const {
  throw InputError(
      "PyTorch {} wrote '{}' in it, which this convoy does not know; export it with PyTorch 2.10 "
      "to 2.13, or use a newer convoy",
      torch_version_, what);
}

void GraphParser::require_known(const Tree& json,
                                std::initializer_list<std::string_view> known) const {
  if (!is_newer_) return;
  for (size_t i = 0; i < json.keys().size(); ++i) {
    const std::string& key = json.keys()[i];
    if (!is_among(key, known) && !is_blank(json.items()[i])) refuse_unknown(key);
  }
}

Argument GraphParser::argument(const Tree& json) const {
  const auto [kind, value] = alternative(json);
  return argument_of(kind, value);
}

Argument GraphParser::argument_of(std::string_view kind, const Tree& json) const {
  using Kind = Argument::Kind;
  if (kind == "as_none") return {};
  if (kind == "as_name") return {.kind = Kind::value, .text = json.text()};
  if (kind == "as_tensor") {
    require_known(json, {"name"});
    return {.kind = Kind::value, .text = json.at("name").text()};
  }
  if (kind == "as_int") return {.kind = Kind::integer, .integer = integer_of(json)};
  if (kind == "as_bool") return {.kind = Kind::boolean, .integer = json.boolean() ? 1 : 0};
  if (kind == "as_float") return {.kind = Kind::real, .real = real_of(json)};
  if (kind == "as_scalar_type") return {.kind = Kind::dtype, .text = dtype_name(json.integer())};
  if (is_among(kind, {"as_sym_int", "as_sym_bool", "as_sym_float", "as_optional_tensor"})) {
    return argument(json);
  }
  if (kind == "as_graph") {
    require_known(json, {"name", "graph"});
    return {.kind = Kind::graph, .graph = std::make_shared<Graph>(graph(json.at("graph")))};
  }
  if (const auto list = list_kinds().find(kind); list != list_kinds().end()) {
    const auto item = [&](const Tree& one) {
      return list->second.empty() ? argument(one) : argument_of(list->second, one);
    };
    return {.kind = Kind::list, .items = transformed(list_items(json), item)};
  }
  if (const auto text = described(kind, json)) return {.kind = Kind::text, .text = *text};
  refuse_unknown(kind);
}

Node GraphParser::node(const Tree& json) const {
  require_known(json,
                {"target", "inputs", "outputs", "metadata", "is_hop_single_tensor_return", "name"});
  Node node;
  name_op(json.at("target").text(), node);
  for (const Tree& input : list_items(json.at("inputs"))) {
    require_known(input, {"name", "arg", "kind"});
    node.inputs.push_back({input.at("name").text(), argument(input.at("arg"))});
  }
  for (const Tree& output : list_items(json.at("outputs")))
    node.outputs.push_back(argument(output));
  locate_node(json.get("metadata"), node);
  return node;
}

Graph GraphParser::graph(const Tree& json, std::vector<std::string> input_names) const {
  require_known(json,
                {"inputs", "outputs", "nodes", "tensor_values", "sym_int_values", "sym_bool_values",
                 "is_single_tensor_return", "custom_obj_values", "sym_float_values"});
  Graph result{.inputs = std::move(input_names)};
  if (result.inputs.empty()) {
    result.inputs = transformed(list_items(json.at("inputs")), [&](const Tree& input) {
      const Argument value = argument(input);
      return value.kind == Argument::Kind::value ? value.text : "";
    });
  }
  if (std::ssize(list_items(json.at("nodes"))) > input_limit::program_nodes) {
    throw InputError("its graph is over the limit of {} nodes; loops in forward() are unrolled",
                     input_limit::program_nodes);
  }
  result.nodes = transformed(json.at("nodes").items(), [&](const Tree& one) { return node(one); });
  for (const Tree& output : list_items(json.at("outputs"))) {
    result.outputs.push_back(argument(output));
  }
  const Tree& tensors = json.at("tensor_values");
  for (size_t i = 0; i < tensors.keys().size(); ++i) {
    require_known(tensors.items()[i], {"dtype", "sizes", "requires_grad", "device", "strides",
                                       "storage_offset", "layout"});
    result.tensors[tensors.keys()[i]] = parse_meta(tensors.items()[i]);
  }
  require_defined_names(result);
  return result;
}

}  // namespace convoy::pt2
