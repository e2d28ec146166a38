// An exported program: its graph, and what each input and output of the graph stands for.
#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "schema.h"

namespace convoy::pt2 {
namespace {

std::map<std::string_view, const Tree*> by_key(const Tree& table) {
  std::map<std::string_view, const Tree*> entries;
  for (size_t i = 0; i < table.keys().size(); ++i) entries[table.keys()[i]] = &table.items()[i];
  return entries;
}

class ProgramParser {
 public:
  explicit ProgramParser(const Tree& exported)
      : exported_(exported),
        graphs_(exported),
        module_(exported.at("graph_module")),
        metas_(by_key(module_.at("graph").at("tensor_values"))) {}

  Program parse() && {
    graphs_.require_known(exported_,
                          {"graph_module", "opset_version", "range_constraints", "schema_version",
                           "verifiers", "torch_version", "guards_code"});
    graphs_.require_known(module_, {"graph", "signature", "module_call_graph", "metadata",
                                    "treespec_namedtuple_fields"});
    const Tree& signature = module_.at("signature");
    graphs_.require_known(signature, {"input_specs", "output_specs"});
    program_.graph = graphs_.graph(module_.at("graph"), read_inputs(signature.at("input_specs")));
    read_outputs(signature.at("output_specs"));
    for (const Tree& call : list_items(module_.at("module_call_graph"))) {
      // A module that is called again is listed again, as "path@1".
      const std::string& path = call.at("fqn").text();
      if (!path.empty() && !contains(path, "@")) program_.modules.push_back(path);
    }
    for (Port& input : program_.inputs) {
      const size_t rank = program_.graph.tensors.at(input.value).shape.size();
      for (size_t axis = 0; axis < rank; ++axis) input.extents.push_back(extents(input, axis));
    }
    program_.batches = batches();
    return std::move(program_);
  }

 private:
  const Tree& meta_of(const std::string& value) const {
    const auto found = metas_.find(value);
    if (found == metas_.end()) throw InputError("its graph lacks the type of '{}'", value);
    return *found->second;
  }

  /// Returns the names of the graph's inputs.
  std::vector<std::string> read_inputs(const Tree& specs) {
    const std::vector<std::string> names = argument_names(module_);
    size_t arguments = 0;
    return transformed(list_items(specs), [&](const Tree& choice) {
      const auto [kind, spec] = alternative(choice);
      if (kind != "user_input" && kind != "constant_input") return read_stored(kind, spec);
      if (arguments == names.size()) throw InputError("its graph has more inputs than forward()");
      return read_argument(names[arguments++], spec);
    });
  }

  std::string read_argument(const std::string& name, const Tree& spec) {
    graphs_.require_known(spec, {"arg", "name", "value"});
    Argument argument = graphs_.argument(spec.has("arg") ? spec.at("arg") : spec.at("value"));
    if (argument.kind != Argument::Kind::value) {
      std::string value = spec.text_or("name", name);
      program_.fixed[value] = std::move(argument);
      return value;
    }
    if (!metas_.contains(argument.text)) {
      throw InputError(
          "forward()'s argument '{}' is a dynamic number; leave it out of dynamic_shapes", name);
    }
    program_.inputs.push_back({name, argument.text});
    return argument.text;
  }

  std::string read_stored(const std::string& kind, const Tree& spec) {
    using Role = StoredTensor::Role;
    if (kind == "custom_obj" || kind == "token") {
      throw InputError(
          "the module holds a TorchScript object or calls an op with side effects, which only "
          "PyTorch can run; remove that from forward()");
    }
    if (!is_among(kind, {"parameter", "buffer", "tensor_constant"})) graphs_.refuse_unknown(kind);
    graphs_.require_known(spec, {"arg", kind + "_name", "persistent"});
    const std::string& value = spec.at("arg").at("name").text();
    StoredTensor& tensor = program_.stored[value];
    tensor.owner = tensor.name = spec.at(kind + "_name").text();
    tensor.meta = parse_meta(meta_of(value));
    if (kind == "parameter") {
      tensor.requires_grad = meta_of(value).at("requires_grad").boolean();
    } else {
      tensor.role = kind == "buffer" ? Role::buffer : Role::constant;
      tensor.is_persistent = kind == "buffer" && spec.at("persistent").boolean();
    }
    return value;
  }

  void read_outputs(const Tree& specs) {
    const std::vector<Argument>& values = program_.graph.outputs;
    const std::vector<std::string> names = result_names(module_);
    if (list_items(specs).size() != values.size()) {
      throw InputError("its graph and its signature differ in their outputs");
    }
    size_t results = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const auto [kind, spec] = alternative(specs.items()[i]);
      graphs_.require_known(spec, {"arg", "buffer_name", "user_input_name", "parameter_name"});
      const bool is_tensor =
          values[i].kind == Argument::Kind::value && metas_.contains(values[i].text);
      if (kind == "user_output") {
        if (results == names.size()) throw InputError("its graph has more results than forward()");
        if (is_tensor) program_.outputs.push_back({names[results], values[i].text});
        ++results;
      } else if (kind == "buffer_mutation" && is_tensor) {
        program_.mutations[spec.at("buffer_name").text()] = values[i].text;
      } else if (kind != "user_input_mutation") {  // Nothing reads a batch after the module.
        throw InputError(
            "its graph has a result of the kind '{}'; save the module with convoy.save_module, or "
            "as torch.export.export gives it",
            kind);
      }
    }
  }

  /// Whether forward() has branched on a remainder of the batch size, which no range can express.
  /// The guards are Python, and are only searched.
  bool guards_remainder() const {
    return std::ranges::any_of(exported_.get("guards_code").items(), [](const Tree& guard) {
      constexpr std::string_view remainder = ".size()[0] % ";
      const size_t at = guard.text().find(remainder);
      return at != std::string::npos && is_digits(guard.text().substr(at + remainder.size(), 1));
    });
  }

  Range extents(const Port& input, size_t axis) const {
    const int64_t example = program_.graph.tensors.at(input.value).shape[axis];
    const Tree& size = meta_of(input.value).at("sizes").items()[axis];
    const std::string expression = size.get("as_expr").text_or("expr_str", "");
    // Anything but a lone symbol, such as twice one, leaves gaps between the sizes.
    const bool has_gaps = axis == 0 && (!expression.starts_with("Symbol('") || guards_remainder());
    if (expression.empty() || has_gaps) return {example, checked_add(example, 1)};
    const int64_t most = input_limit::dataset_rows;
    if (!expression.starts_with("Symbol('")) return {1, most + 1};
    const Tree& range = exported_.at("range_constraints").get(split(expression, '\'')[1]);
    return {std::clamp<int64_t>(range.integer_or("min_val", 2), 1, most),
            std::clamp<int64_t>(range.integer_or("max_val", most), 0, most) + 1};
  }

  /// The batch is the first axis of the first input that has one.
  Range batches() const {
    for (const Port& input : program_.inputs) {
      if (!input.extents.empty()) return input.extents[0];
    }
    return {1, 2};
  }

  const Tree& exported_;
  GraphParser graphs_;
  const Tree& module_;
  std::map<std::string_view, const Tree*> metas_;
  Program program_;
};

}  // namespace

Program parse_program(const Tree& exported) {
  return ProgramParser(exported).parse();
}

}  // namespace convoy::pt2
