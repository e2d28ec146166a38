// The importer's rows. Damage to a file's bytes seldom gets past its JSON, so here the input picks
// one node of the fixtures, and then edits its arguments and the types of its tensors.
#include <array>
#include <cmath>

#include "fuzz/target.h"
#include "import/sketch_archive.h"
#include "support/module_contents.h"

namespace convoy::fuzz {
namespace {

using pt2::Argument;

constexpr std::array<int64_t, 16> edge_integers{0,
                                                1,
                                                -1,
                                                2,
                                                -2,
                                                3,
                                                4,
                                                -5,
                                                7,
                                                100,
                                                65536,
                                                1 << 30,
                                                int64_t{1} << 32,
                                                int64_t{1} << 62,
                                                INT64_MAX,
                                                INT64_MIN};
constexpr std::array edge_reals{0.0, -1.0, 0.5,    1.0,      1e-30,
                                1e9, 1e39, -1e300, HUGE_VAL, double{NAN}};

/// A node, and the types of the tensors that it reads and makes.
struct LoneNode {
  pt2::Node node;
  std::map<std::string, pt2::TensorMeta> tensors;
};

const std::vector<LoneNode>& fixture_nodes() {
  static const std::vector<LoneNode> nodes = [] {
    std::vector<LoneNode> all;
    std::map<std::string, int> counts;
    for (const Path& file : checked_module_files()) {
      const pt2::ArchivePtr archive = pt2::open_archive(file);
      const pt2::Graph& graph = archive->program().graph;
      for (const pt2::Node& node : graph.nodes) {
        // Else a few common ops would take most of the search.
        if (++counts[node.op + node.overload] > 4) continue;
        LoneNode& lone = all.emplace_back(LoneNode{node});
        for (const auto& names : {aten::values_read_by(node), aten::values_made_by(node)}) {
          for (const std::string& name : names) {
            if (graph.tensors.contains(name)) lone.tensors[name] = graph.tensors.at(name);
          }
        }
      }
    }
    return all;
  }();
  return nodes;
}

/// Takes each choice from the input's next two bytes.
class NodeEditor {
 public:
  explicit NodeEditor(std::string_view input) : input_(input), lone_(any_of(fixture_nodes())) {
    for (int edits = 0; edits < 8 && !input_.empty() && !lone_.node.inputs.empty(); ++edits) {
      edit(any_of(lone_.node.inputs).value);
    }
  }

  /// Makes the node a whole graph. Its tensors are inputs, unless an edit has stored them.
  void fill(aten::SketchArchive& sketch) const {
    pt2::Program& program = sketch.own;
    program.graph = {.nodes = {lone_.node}, .tensors = lone_.tensors};
    for (const std::string& name : aten::values_read_by(lone_.node)) {
      if (is_among(name, program.graph.inputs)) continue;
      program.graph.inputs.push_back(name);
      const auto meta = lone_.tensors.find(name);
      if (meta == lone_.tensors.end()) {
        program.fixed[name] = aten::integer_argument(2);
      } else if (roles_.contains(name) && element_count(meta->second.shape) < 1 << 20) {
        const auto role = roles_.at(name);
        program.stored[name] = {name, role, meta->second, false, role != Role::constant, name};
      } else {
        const Shape& shape = meta->second.shape;
        if (program.inputs.empty() && !shape.empty()) program.batches = {shape[0], shape[0] + 1};
        program.inputs.push_back({name, name});
      }
    }
    for (const std::string& name : aten::values_made_by(lone_.node)) {
      if (lone_.tensors.contains(name)) program.outputs.push_back({name, name});
    }
  }

 private:
  using Role = pt2::StoredTensor::Role;

  size_t below(size_t count) {
    size_t choice = 0;
    for (int i = 0; i < 2 && !input_.empty(); ++i, input_.remove_prefix(1)) {
      choice = choice << 8 | static_cast<uint8_t>(input_.front());
    }
    return choice % count;
  }

  template <class Choices>
  auto any_of(Choices& choices) -> decltype(choices[0]) {
    return choices[below(choices.size())];
  }

  void edit(Argument& argument) {
    if (below(8) == 0) return change_kind(argument);
    if (argument.kind == Argument::Kind::list && !argument.items.empty()) {
      if (below(4) > 0) return edit(any_of(argument.items));
      argument.items.resize(below(argument.items.size() + 3), Argument(argument.items.back()));
    } else if (argument.kind == Argument::Kind::value && lone_.tensors.contains(argument.text)) {
      edit_tensor(argument.text);
    } else if (argument.kind == Argument::Kind::real) {
      argument.real = any_of(edge_reals);
    } else if (argument.kind == Argument::Kind::boolean) {
      argument.integer ^= 1;
    } else {
      argument = aten::integer_argument(any_of(edge_integers));
    }
  }

  void change_kind(Argument& argument) {
    const std::array<Argument, 6> kinds{Argument{},
                                        aten::integers_argument({}),
                                        aten::integer_argument(any_of(edge_integers)),
                                        {.kind = Argument::Kind::real, .real = any_of(edge_reals)},
                                        {.kind = Argument::Kind::text, .text = "a...b,->a"},
                                        any_of(lone_.node.inputs).value};
    argument = any_of(kinds);
  }

  /// It keeps to what the reader lets through: extents that are not negative, and can multiply.
  void edit_tensor(const std::string& name) {
    constexpr std::array<int64_t, 8> extents{0, 0, 1, 1, 2, 5, 65536, int64_t{1} << 33};
    pt2::TensorMeta& meta = lone_.tensors.at(name);
    Shape shape = meta.shape;
    const size_t choice = below(8);
    if (choice < 2) {
      roles_[name] = choice == 0 ? Role::constant : static_cast<Role>(below(3));
    } else if (choice == 2) {
      meta.scalar = static_cast<pt2::Scalar>(below(3));
    } else if (choice < 5 || shape.empty()) {
      shape.resize(below(shape.size() + 3), 2);
    } else {
      const int64_t extent = any_of(extents);
      any_of(shape) = extent;
    }
    double bound = 1;
    for (const int64_t extent : shape) bound *= std::max(static_cast<double>(extent), 1.0);
    if (bound < 0x1p62) meta.shape = shape;
    meta.is_symbolic.assign(meta.shape.size(), false);
  }

  std::string_view input_;
  LoneNode lone_;
  std::map<std::string, Role> roles_;
};

void import_edited_node(std::string_view input) {
  aten::SketchArchive sketch;
  NodeEditor(input).fill(sketch);
  aten::unsupported_ops(sketch);
  aten::allowed_batches(sketch);
}

}  // namespace

Target row_target() {
  return {
      "pt2_rows", import_edited_node, {"any bytes pick a node and its edits", "so do these"}, 2000};
}

}  // namespace convoy::fuzz
