// The JSON of torch.export, as torch/_export/serde/schema.py defines it. Errors have only the
// cause.
#pragma once

#include "convoy/pt2/archive.h"

namespace convoy::pt2 {

/// An ExportedProgram. Each stored tensor is its own owner, since only the payloads show ties.
Program parse_program(const Tree& exported);

TensorMeta parse_meta(const Tree& meta);
/// As TensorMeta::dtype, from the schema's number.
std::string dtype_name(int64_t code);

/// The schema's unions are tables of one key. This gives the key and its value.
std::pair<const std::string&, const Tree&> alternative(const Tree& choice);
/// The items of what must be a list.
const std::vector<Tree>& list_items(const Tree& list);

/// The names of forward()'s arguments and of its results, as Port has them, with one for each leaf.
std::vector<std::string> argument_names(const Tree& graph_module);
std::vector<std::string> result_names(const Tree& graph_module);

/// Says from a node's metadata which module and which line made it.
void locate_node(const Tree& metadata, Node& node);
/// A program's JSON, with each traceback cut down to what Node::source needs. A plain export's
/// tracebacks hold the author's folders and lines of code.
std::string with_short_tracebacks(std::string_view json);

/// Reads graphs. In a schema that is newer than convoy's, it refuses whatever it does not know.
class GraphParser {
 public:
  /// Throws for a major version that convoy does not read.
  explicit GraphParser(const Tree& exported);

  /// `input_names` replace the graph's own, which its fixed arguments lack.
  Graph graph(const Tree& json, std::vector<std::string> input_names = {}) const;
  Argument argument(const Tree& json) const;

  /// Throws if a newer schema has filled in a field of `json` that is not among `known`.
  void require_known(const Tree& json, std::initializer_list<std::string_view> known) const;
  [[noreturn]] void refuse_unknown(std::string_view what) const;

 private:
  Node node(const Tree& json) const;
  Argument argument_of(std::string_view kind, const Tree& json) const;

  std::string torch_version_;
  bool is_newer_ = false;
};

}  // namespace convoy::pt2
