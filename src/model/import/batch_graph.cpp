#include "convoy/model/module_check.h"
#include "convoy/ops/elementwise.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/tensor.h"
#include "convoy/ops/update_rules.h"
#include "import.h"

namespace convoy {
namespace {

template <class Value>
void fill_with_pattern(std::span<Value> values, double scale) {
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<Value>(scale * pt2::pattern(i));
  }
}

/// An archive whose parameters have the values that the stored batch was computed with.
class FilledArchive final : public pt2::Archive {
 public:
  FilledArchive(pt2::ArchivePtr file, std::map<std::string, double> filled)
      : file_(std::move(file)), filled_(std::move(filled)) {}

  const Path& path() const override { return file_->path(); }
  const pt2::Program& program() const override { return file_->program(); }
  const pt2::Program* evaluation() const override { return file_->evaluation(); }
  bool has_parameters() const override { return file_->has_parameters(); }
  std::string graph_hash() const override { return file_->graph_hash(); }
  std::string weights_hash() const override { return file_->weights_hash(); }
  std::string compact() const override { return file_->compact(); }
  std::shared_ptr<const pt2::StoredBatch> stored_batch() const override {
    return file_->stored_batch();
  }

  void read(const pt2::StoredTensor& tensor, std::span<float> values) const override {
    read_or_fill(tensor, values);
  }
  void read(const pt2::StoredTensor& tensor, std::span<double> values) const override {
    read_or_fill(tensor, values);
  }

 private:
  template <class Value>
  void read_or_fill(const pt2::StoredTensor& tensor, std::span<Value> values) const {
    const auto scale = filled_.find(tensor.owner);
    if (scale == filled_.end()) return file_->read(tensor, values);
    fill_with_pattern(values, scale->second);
  }

  pt2::ArchivePtr file_;
  std::map<std::string, double> filled_;
};

std::vector<pt2::TensorMeta> example_of(const pt2::Program& program) {
  return transformed(program.inputs,
                     [&](const pt2::Port& port) { return program.graph.tensors.at(port.value); });
}

int64_t samples_in(const std::vector<pt2::TensorMeta>& inputs) {
  for (const pt2::TensorMeta& input : inputs) {
    if (!input.shape.empty()) return std::max<int64_t>(input.shape[0], 1);
  }
  return 1;
}

/// The field for a tensor that has a row for each sample.
std::optional<Field> field_for(const Builder& builder, const std::string& name,
                               const pt2::TensorMeta& meta) {
  const Shape& shape = meta.shape;
  if (shape.empty() || shape[0] != builder.micro_batch() || element_count(shape) == 0) return {};
  return Field{name, Shape(shape.begin() + 1, shape.end()),
               meta.scalar == pt2::Scalar::integer ? DType::i32 : DType::f32};
}

aten::Tensor fed_tensor(Builder& builder, const Field& field, const pt2::TensorMeta& meta) {
  return {builder, builder.feed(field), meta.shape, plain_order(meta.shape.size()), meta.scalar};
}

class BatchGraphBuilder {
 public:
  BatchGraphBuilder(const pt2::ArchivePtr& archive, const pt2::StoredBatch& batch)
      : archive_(std::make_shared<FilledArchive>(archive, batch.filled)), batch_(batch) {
    const std::vector<pt2::TensorMeta> example = example_of(archive->program());
    const auto shape_of = [](const pt2::StoredTensor& input) { return input.meta.shape; };
    if (transformed(batch.inputs, shape_of) != transformed(example, &pt2::TensorMeta::shape)) {
      refuse("arguments");
    }
    result_.graph.micro_batch = samples_in(example);
  }

  BatchGraph build(bool fuses) && {
    add_training();
    add_evaluation();
    Graph& graph = result_.graph;
    if (fuses) {
      ops::fuse(graph.eval);
      ops::fuse_views(graph.eval);
      for (Program* program : graph.programs()) ops::fuse_elementwise(*program);
    }
    std::vector<bool> is_moved(graph.variables.size());
    for (const VariableId id : graph.phases[0].moved()) is_moved[id] = true;
    for (size_t id = 0; id < is_moved.size(); ++id) {
      if (!is_moved[id]) graph.variables[id].rule = nullptr;
    }
    return std::move(result_);
  }

 private:
  [[noreturn]] void refuse(const char* what) const {
    throw InputError("the stored batch of {} does not have the graph's {}; save the module again",
                     archive_->path(), what);
  }

  /// A constant would be folded, and so would not try the ops that a job runs.
  aten::Tensor given(Builder& builder, const pt2::StoredTensor& stored) {
    if (const std::optional<Field> field = field_for(builder, stored.name, stored.meta)) {
      const auto is_known = [&](const BatchGraph::Input& one) {
        return one.field.name == stored.name;
      };
      if (std::ranges::none_of(result_.inputs, is_known))
        result_.inputs.push_back({*field, stored});
      return fed_tensor(builder, *field, stored.meta);
    }
    std::vector<double> values(element_count(stored.meta.shape));
    archive_->read(stored, values);
    return {stored.meta.shape, std::move(values), stored.meta.scalar};
  }

  aten::Tensors add_pass(Builder& builder, const pt2::StoredPass& pass) {
    const auto give = [&](const pt2::StoredTensor& stored) { return given(builder, stored); };
    builder.use.optimizer = ops::blend(0, 1);
    const aten::Tensors inputs = transformed(batch_.inputs, give);
    const aten::PassSetting setting{.draws_in_evaluation = true,
                                    .stored_draws = transformed(pass.draws, give)};
    aten::Tensors results =
        transformed(aten::add_pass(builder, archive_, inputs, setting), &aten::NamedTensor::tensor);
    if (results.size() != pass.outputs.size()) refuse("results");
    builder.use.layer = {};
    builder.program().begin_layer("loss");
    return results;
  }

  /// A value of its own, which no variable and no other result shares.
  static ValueId copy_of(Builder& builder, const aten::Tensor& result) {
    return builder.apply(ops::reshape({result.elements()}), {result.value(builder)});
  }

  static aten::Tensor product_with_pattern(Builder& builder, const aten::Tensor& result) {
    const VariableId weights =
        builder.declare({fmt::format("<pattern {}>", result.elements()),
                         {result.elements()},
                         Variable::Role::constant,
                         [](std::span<float> values) { fill_with_pattern(values, 1); }});
    const aten::Tensor factor(builder, builder.read(weights), result.shape(),
                              plain_order(result.rank()));
    return aten::reduce(aten::Reduction::sum, result * factor, {});
  }

  void add_training() {
    Builder builder(result_.graph, Mode::train, 0);
    const aten::Tensors results = add_pass(builder, batch_.training);
    aten::Tensor total(builder, builder.apply(ops::fill({1}, 0), {}), {}, {});
    for (size_t place = 0; place < results.size(); ++place) {
      const aten::Tensor& result = results[place];
      if (result.elements() == 0) continue;
      const VariableId kept = builder.declare({BatchGraph::result_name(place),
                                               {result.elements()},
                                               Variable::Role::metric,
                                               {},
                                               ops::blend(0, 1)});
      builder.program().contribute(kept, copy_of(builder, result));
      if (is_among(static_cast<int64_t>(place), batch_.training.differentiated)) {
        total = total + product_with_pattern(builder, result);
      }
    }
    const VariableId kept_total =
        builder.declare({"<total>", {1}, Variable::Role::metric, {}, ops::blend(0, 1)});
    const ValueId loss = copy_of(builder, total);
    builder.program().contribute(kept_total, loss);
    ops::fuse(builder.program());
    builder.add_gradients(loss, builder.apply(ops::fill({1}, 1), {}));
    ops::fuse_views(builder.program());
    builder.phase().scalars_at = [](int64_t /*step*/) { return kernels::UpdateScalars{}; };
    result_.graph.phases.push_back(std::move(builder.phase()));
  }

  void add_evaluation() {
    Builder builder(result_.graph, Mode::eval, 0);
    const aten::Tensors results = add_pass(builder, batch_.evaluation);
    for (size_t place = 0; place < results.size(); ++place) {
      if (results[place].elements() == 0) continue;
      builder.program().output(BatchGraph::result_name(place), copy_of(builder, results[place]));
    }
    result_.graph.eval = std::move(builder.program());
  }

  pt2::ArchivePtr archive_;
  const pt2::StoredBatch& batch_;
  BatchGraph result_;
};

}  // namespace

BatchGraph build_batch_graph(const pt2::ArchivePtr& archive, const pt2::StoredBatch& batch,
                             bool fuses) {
  return BatchGraphBuilder(archive, batch).build(fuses);
}

std::vector<UnsupportedOp> unsupported_ops_of(const pt2::Archive& archive) {
  return aten::unsupported_ops(archive);
}

Range micro_batches_of(const pt2::Archive& archive) {
  return aten::allowed_batches(archive);
}

void require_importable(const pt2::ArchivePtr& archive) {
  const pt2::Program& program = archive->program();
  const std::vector<pt2::TensorMeta> example = example_of(program);
  const bool returns_loss = std::ranges::any_of(program.outputs, [&](const pt2::Port& port) {
    return program.graph.tensors.at(port.value).shape.empty();
  });
  Graph graph{.micro_batch = samples_in(example)};
  for (const Mode mode : {Mode::train, Mode::eval}) {
    Builder builder(graph, mode, 0);
    builder.use.optimizer = ops::blend(0, 1);
    aten::Tensors inputs;
    for (const pt2::TensorMeta& meta : example) {
      const std::optional<Field> field = field_for(builder, std::to_string(inputs.size()), meta);
      inputs.push_back(field ? fed_tensor(builder, *field, meta)
                             : aten::full(meta.shape, 0, meta.scalar));
    }
    aten::add_pass(builder, archive, inputs, {.draws_in_evaluation = returns_loss});
    if (mode == Mode::train) aten::require_trainable(*archive, returns_loss);
  }
}

}  // namespace convoy
