// A PyTorch module as torch.export.save or convoy.save_module has stored it. The reader takes only
// the zip's JSON and raw tensors: it unpickles nothing, and evaluates no expression.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"

namespace convoy::pt2 {

/// The kinds of element, in the order in which PyTorch promotes them.
enum class Scalar { boolean, integer, real };

/// A tensor's type as the exporter saw it. The shape is empty for a single number.
struct TensorMeta {
  Shape shape;                    ///< A symbolic extent has the value that it had in the example.
  std::vector<bool> is_symbolic;  ///< For each axis.
  Scalar scalar = Scalar::real;
  std::string dtype;  ///< As PyTorch spells it: "float32", "int64", "bool".
  Shape strides;      ///< In PyTorch's memory. They decide whether a reshape shares it.
};

struct Graph;

/// An argument or a result of a node. Symbolic numbers that the exporter has fixed are plain ones.
struct Argument {
  enum class Kind {
    none,
    value,  ///< `text` names a tensor or a symbolic number: an input, or an earlier node's result.
    boolean,  ///< In `integer`.
    integer,
    real,
    text,   ///< Also a device, a layout or a memory format.
    dtype,  ///< `text` spells it as TensorMeta does.
    list,
    graph
  };

  Kind kind = Kind::none;
  std::string text;
  int64_t integer = 0;
  double real = 0;
  std::vector<Argument> items;
  std::shared_ptr<const Graph> graph;
};

struct NamedArgument {
  std::string name;  ///< As in the op's schema. It may be empty for an op that is not ATen's.
  Argument value;
};

struct Node {
  /// "conv2d" for torch.ops.aten.conv2d.default, and "add_" for torch.ops.aten.add_.Tensor. Others
  /// keep their namespace: "higher_order.wrap_with_set_grad_enabled", "_operator.mul".
  std::string op;
  std::string overload;               ///< "default" or "Tensor", say. It may be empty.
  std::vector<NamedArgument> inputs;  ///< Those that have their defaults may be missing.
  std::vector<Argument> outputs;      ///< Values, or lists of values.
  std::string module;                 ///< The innermost module's path, such as "layer1.0.conv1".
  std::string module_class;           ///< Such as "torch.nn.modules.conv.Conv2d".
  std::string source;                 ///< The file and line that made the call, as "net.py:12".

  /// Whether its traceback suggests that it lies in a custom autograd.Function, whose backward pass
  /// the export has lost. Only a plain export has tracebacks.
  bool is_in_function = false;
};

struct Graph {
  std::vector<std::string> inputs;  ///< The names of values.
  std::vector<Node> nodes;
  std::vector<Argument> outputs;
  std::map<std::string, TensorMeta> tensors;  ///< By the names of values.
};

/// A tensor whose values the file holds.
struct StoredTensor {
  enum class Role { parameter, buffer, constant };

  std::string name;  ///< As in the module's state_dict, if it is there.
  Role role = Role::parameter;
  TensorMeta meta;
  bool requires_grad = false;
  bool is_persistent = true;  ///< Whether the module's state_dict has it.
  /// The first name of the same tensor, in the state_dict's order. It is `name` unless it is tied.
  std::string owner;
};

/// An argument of the module's forward(), or one of its results.
struct Port {
  /// The argument's name. For a result, its key in a dict or its field in a named tuple, with dots
  /// between levels. It is empty for a lone tensor, and a number for an item of a tuple.
  std::string name;
  std::string value;  ///< Its name in the graph.
  /// For each axis of an argument, the extents that the export allows.
  std::vector<Range> extents;
};

/// One exported graph with its signature.
struct Program {
  Graph graph;
  std::vector<Port> inputs;                    ///< The tensors among forward()'s arguments.
  std::vector<Port> outputs;                   ///< The tensors among its results.
  std::map<std::string, StoredTensor> stored;  ///< By the name of the graph's input.
  /// Arguments of forward() that are no tensors, and were fixed by the export. By the same names.
  std::map<std::string, Argument> fixed;
  /// After run_decompositions(), results that replace buffers: the value's name by the buffer's.
  std::map<std::string, std::string> mutations;
  std::vector<std::string> modules;  ///< The paths of all submodules, even those without nodes.
  /// The batch sizes that the export allows. Without a dynamic batch, it is the example's alone.
  Range batches;
};

struct StoredBatch;

/// Its functions throw InputError, which names the file. Any thread may call them.
class Archive {
 public:
  virtual ~Archive() = default;

  virtual const Path& path() const = 0;

  /// The graph that torch.export made. In a file of save_module, it is that of training mode.
  virtual const Program& program() const = 0;
  /// The graph of evaluation mode, which only save_module stores. Else null.
  virtual const Program* evaluation() const = 0;

  /// Reads a tensor of one of the two programs, in the order of a contiguous tensor. `values` must
  /// hold exactly the tensor.
  virtual void read(const StoredTensor& tensor, std::span<float> values) const = 0;
  virtual void read(const StoredTensor& tensor, std::span<double> values) const = 0;

  /// False for an archive that was opened from compact(). Reading a parameter then throws.
  virtual bool has_parameters() const = 0;
  /// Reads the batch that save_module stores. Null for a plain export, and for a compact archive.
  virtual std::shared_ptr<const StoredBatch> stored_batch() const = 0;

  /// Of both graphs and the tensors that are not in the state_dict. Source lines do not count.
  virtual std::string graph_hash() const = 0;
  /// Of the state_dict's values. It reads them all, and verifies the zip's checksums on the way.
  virtual std::string weights_hash() const = 0;
  /// Both graphs with their buffers and constants, but without parameters or the stored batch, as
  /// compressed bytes. Runs store them, so open_compact() must always read them.
  virtual std::string compact() const = 0;
};

using ArchivePtr = std::shared_ptr<const Archive>;

/// Reads the graphs, and no tensor's values. Every name that a node reads is defined before it.
ArchivePtr open_archive(const Path& file);

/// Opens what Archive::compact() gave. `name` becomes its path().
ArchivePtr open_compact(std::string_view bytes, const Path& name);

}  // namespace convoy::pt2
