// The table of PyTorch's ops, and what one of its rows is given.
#pragma once

#include "layers/lora.h"
#include "tensor.h"

namespace convoy::aten {

class Importer;

/// One node while it is imported. Arguments go by their names in the op's schema, and a symbolic
/// number reads as the plain one that it is for this micro-batch. A getter throws InputError for an
/// argument of another kind, or for a missing one that has no fallback.
class Call {
 public:
  Call(Importer& importer, const pt2::Node& node) : importer_(importer), node_(node) {}

  const pt2::Node& node() const { return node_; }
  Builder& builder() const;

  /// Whether the argument is given, and is not None.
  bool has(std::string_view name) const;
  /// A number reads as a tensor without axes, so one row serves an op's Tensor and Scalar forms.
  Tensor tensor(std::string_view name) const;
  Tensors tensors(std::string_view name) const;
  std::vector<std::optional<Tensor>> optional_tensors(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  bool flag(std::string_view name, std::optional<bool> fallback = {}) const;
  std::string text(std::string_view name, std::optional<std::string> fallback = {}) const;
  /// A single number reads as a list of one.
  Shape integers(std::string_view name, std::optional<Shape> fallback = {}) const;
  std::vector<double> reals(std::string_view name) const;
  /// Whether a tensor was contiguous in PyTorch's memory.
  bool is_contiguous(std::string_view name) const;
  /// The kind of element that the exporter has recorded for a result.
  Scalar result_scalar(size_t result = 0) const;

  /// Whether a layer whose node says that it trains, as dropout's `train` does, really does so in
  /// this pass. It does not where evaluation is derived from the training graph.
  bool trains(bool as_exported) const;
  /// Whether the job has frozen the node's module. A batch norm then uses its running statistics.
  bool is_frozen() const;
  /// The adapters that the job gives to the node's module.
  std::optional<LoraSpec> lora() const;
  /// The running statistic that a buffer is, as Builder::statistic() declares one.
  VariableId statistic(const Tensor& buffer, double keep, double take) const;

  /// The samples in a micro-batch: the first extent of the first input that has one.
  int64_t batch_size() const;
  /// The key of the node's random draws. `purpose` tells apart several of one node.
  uint64_t random_key(const std::string& purpose = "") const;
  /// Whether this pass repeats the stored batch. Dropout of any kind then keeps everything.
  bool is_check() const;
  /// In that pass, the next of the tensors that PyTorch drew. An op that draws gives it as it is.
  Tensor stored_draw(const Shape& shape, Scalar scalar) const;

  /// What `make` gives, which must follow from these constants alone. The nodes of an op that have
  /// the same ones, as a transformer's layers do, share one result.
  std::optional<Tensor> derived(const Tensors& constants,
                                const std::function<std::optional<Tensor>()>& make) const;

 private:
  Importer& importer_;
  const pt2::Node& node_;
};

/// The layer whose adapters an export could merge into a matrix that `module` multiplies by: the
/// module itself, or nn.MultiheadAttention's out_proj. Empty for any other matrix.
std::string adaptable_layer(const std::string& module, const std::string& matrix);

/// An op's results, with those of a list in a row. It may stop before results that nobody needs.
struct Results : Tensors {
  Results() = default;
  Results(const Tensor& one) : Tensors{one} {}
  Results(Tensors all) : Tensors(std::move(all)) {}
};

struct Row {
  enum class Kind {
    plain,
    view,   ///< Its results share the memory of its first argument, so writing to one changes both.
    random  ///< Its result is noise, which is drawn anew in each step.
  };

  /// As pt2::Node::op has it. The importer derives "add_" from "add", unless "add_" has a row.
  std::string op;
  /// It throws InputError, with only the cause, for a form of the op that it does not support.
  std::function<Results(const Call&)> apply;
  Kind kind = Kind::plain;
};

using Rows = std::vector<Row>;

// The table is made of these groups, each in the file of its name under rows/.
Rows view_rows();
Rows index_rows();
Rows factory_rows();
Rows elementwise_rows();
Rows reduction_rows();
Rows product_rows();
Rows loss_rows();
Rows random_rows();
Rows conv_rows();
Rows linear_rows();
Rows padding_rows();
Rows dropout_rows();
Rows pool_rows();
Rows norm_rows();
Rows resize_rows();
Rows grid_rows();
Rows attention_rows();
Rows recurrent_rows();

}  // namespace convoy::aten
