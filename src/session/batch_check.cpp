#include "batch_check.h"

#include <cmath>

#include "convoy/base/heap.h"
#include "convoy/base/log.h"
#include "convoy/device/single_rank.h"
#include "convoy/engine/cpu.h"
#include "convoy/exec/executor.h"
#include "convoy/exec/inference.h"
#include "convoy/exec/variables.h"
#include "convoy/fit/footprint.h"
#include "convoy/os/limits.h"
#include "convoy/os/process.h"
#include "convoy/session/workload.h"

namespace convoy {
namespace {

/// One of convoy's tensors beside PyTorch's.
struct TensorComparison {
  std::string name;
  pt2::Expected expected;
  double distance = 0;
  double least_tolerance = 0;

  /// Rounding stays well within this, even where it tips a ReLU.
  double tolerance() const {
    return 10 * expected.error + 3 * expected.spread + 1e-5 * expected.norm + least_tolerance;
  }

  /// PyTorch's error counts as one rounding at least, since a small tensor may be exact by luck.
  double multiple() const {
    const double unit = std::max({expected.error, 0x1p-24 * expected.norm, 0.01 * least_tolerance});
    return distance == 0 ? 0 : distance / unit;
  }
};

using TensorComparisons = std::vector<TensorComparison>;

/// No `values` stand for zeros.
TensorComparison compare_tensor(std::string name, const pt2::Expected& expected,
                                std::span<const float> values) {
  TensorComparison result{std::move(name), expected, HUGE_VAL};
  if (!values.empty() && std::ssize(values) != expected.elements) return result;
  std::vector<double> own = pt2::sketch(values);
  own.resize(expected.sketch.size());
  result.distance = 0;
  for (size_t i = 0; i < own.size(); ++i) {
    result.distance = std::hypot(result.distance, own[i] - expected.sketch[i]);
  }
  return result;
}

/// A gradient that is zero in theory, as that of a bias before a norm, holds only the rounding
/// errors of terms that cancel. Those are as large as the other gradients allow.
void allow_for_noise(TensorComparisons& gradients) {
  double largest = 0;
  for (const TensorComparison& one : gradients) largest = std::max(largest, one.expected.norm);
  for (TensorComparison& one : gradients) {
    const bool is_noise = one.expected.norm <= std::max(10 * one.expected.error, 1e-12 * largest);
    if (is_noise) one.least_tolerance = 1e-5 * largest;
  }
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void add_agreement(BatchCheck& check, const std::string& kind, std::string_view noun,
                   const TensorComparisons& tensors) {
  if (tensors.empty()) return;
  const TensorComparison& worst =
      *std::ranges::max_element(tensors, {}, &TensorComparison::multiple);
  const auto share = [](const TensorComparison& one) {
    return one.expected.norm > 0 ? one.tolerance() / one.expected.norm : 0;
  };
  check.agreements.push_back(
      {kind, std::ssize(tensors), median_of(transformed(tensors, &TensorComparison::multiple)),
       worst.multiple(), worst.name, median_of(transformed(tensors, share))});
  for (const TensorComparison& one : tensors) {
    if (one.distance <= one.tolerance()) continue;
    check.matches = false;
    const double percent = 100 * one.distance / one.expected.norm;
    check.differences.push_back(
        fmt::format("{}{}{}{}", noun, one.name.empty() ? "" : " ", one.name,
                    percent < 1000 ? fmt::format(" by {:.3g}%", percent) : ""));
  }
}

RowBuffer rows_of(const BatchGraph& built, const pt2::Archive& archive) {
  RowBuffer rows(transformed(built.inputs, &BatchGraph::Input::field), built.graph.micro_batch);
  for (const auto& [field, tensor] : built.inputs) {
    const auto count = static_cast<size_t>(element_count(tensor.meta.shape));
    if (field.dtype == DType::f32) {
      archive.read(tensor, std::span(rows.find<float>(field.name), count));
      continue;
    }
    std::vector<double> values(count);
    archive.read(tensor, values);
    std::ranges::transform(values, rows.find<int32_t>(field.name), [](double value) {
      return static_cast<int32_t>(std::fmax(INT32_MIN, std::fmin(value, INT32_MAX)));
    });
  }
  return rows;
}

TensorComparisons compare_outputs(
    const pt2::Program& program, const pt2::StoredPass& pass,
    const std::function<std::span<const float>(const std::string&)>& values_of) {
  TensorComparisons outputs;
  for (size_t place = 0; place < pass.outputs.size(); ++place) {
    outputs.push_back(compare_tensor(program.outputs.at(place).name, pass.outputs[place],
                                     values_of(BatchGraph::result_name(place))));
  }
  return outputs;
}

TensorComparisons compare_evaluation(const Rank& rank, const RowBuffer& rows,
                                     const pt2::Program& program, const pt2::StoredPass& pass) {
  Inference inference(rank, rank.graph.eval, rank.plan.eval, 1, rows.fields());
  InferenceSlot& slot = inference.slots()[0];
  slot.rows.copy_rows(0, rows, {0, rows.rows()});
  inference.run(1);
  return compare_outputs(program, pass, [&](const std::string& name) {
    return slot.outputs.contains(name) ? slot.output(name, 0, 1) : std::span<const float>();
  });
}

/// The variables after the step, by the names of the state_dict.
class StepResults {
 public:
  StepResults(VariableStore& store, const pt2::Program& program) : store_(store) {
    for (const auto& [value, tensor] : program.stored) tensors_[tensor.name] = &tensor;
  }

  /// Nothing for a variable that the step has not set.
  std::span<const float> read(const std::string& name) const {
    const auto tensor = tensors_.find(name);
    const Graph& graph = store_.graph();
    const VariableId id =
        graph.find_variable(tensor != tensors_.end() ? tensor->second->owner : name);
    if (id == no_variable || !graph.variables[id].rule) return {};
    return store_.read(id);
  }

  TensorComparisons compare_gradients(const pt2::StoredPass& pass) const {
    TensorComparisons gradients = transformed(pass.gradients, [&](const pt2::Expected& expected) {
      return compare_tensor(expected.name, expected, read(expected.name));
    });
    allow_for_noise(gradients);
    return gradients;
  }

  TensorComparisons compare_buffers(const pt2::StoredPass& pass) const {
    TensorComparisons buffers;
    for (const pt2::Expected& expected : pass.buffers) {
      const std::span<const float> values = read(expected.name);
      // Only a batch norm without momentum reads its count of batches.
      if (values.empty() && expected.name.ends_with("num_batches_tracked")) continue;
      buffers.push_back(compare_tensor(expected.name, expected, values));
    }
    return buffers;
  }

 private:
  VariableStore& store_;
  std::map<std::string, const pt2::StoredTensor*> tensors_;
};

/// Also looks into subgraphs. It is null if no node seems to lie in a custom Function.
const pt2::Node* first_in_function(const pt2::Graph& graph) {
  for (const pt2::Node& node : graph.nodes) {
    if (node.is_in_function) return &node;
    for (const pt2::NamedArgument& input : node.inputs) {
      const pt2::Node* inner = input.value.graph ? first_in_function(*input.value.graph) : nullptr;
      if (inner != nullptr) return inner;
    }
  }
  return nullptr;
}

}  // namespace

BatchChecker::BatchChecker(pt2::ArchivePtr archive, std::shared_ptr<const pt2::StoredBatch> batch,
                           int threads, int64_t wanted_bytes)
    : archive_(std::move(archive)),
      batch_(std::move(batch)),
      threads_(threads),
      engine_(make_cpu_engine(threads)),
      built_(build_batch_graph(archive_, *batch_)),
      plan_(make_plan(built_.graph, engine_->model(), {})) {
  if (bytes() <= wanted_bytes) return;
  const int64_t activations = std::max<int64_t>(wanted_bytes - bytes() + plan_.activation_bytes, 1);
  Graph leaner =
      Fitter(built_.graph, engine_->model()).fit({.activation_bytes = activations}).graph;
  built_.graph = std::move(leaner);
  plan_ = make_plan(built_.graph, engine_->model(), {});
}

int64_t BatchChecker::bytes() const {
  const Graph& graph = built_.graph;
  const CpuOverhead cpu = cpu_overhead_of(graph);
  int64_t rows = 0;
  for (const BatchGraph::Input& input : built_.inputs)
    rows += graph.micro_batch * input.field.bytes();
  return plan_.arena_bytes + VariableStore::host_bytes(graph) + 2 * rows +
         Inference::slot_bytes(graph.eval, graph.micro_batch) + cpu.shared_bytes + cpu.copy_bytes +
         threads_ * cpu.thread_bytes;
}

double BatchChecker::flops() const {
  return work_of(built_.graph).train.flops;
}

BatchCheck BatchChecker::run() {
  BatchCheck check{.suspects = batch_->suspects};
  {
    const std::unique_ptr<Engine> engine = std::move(engine_);  // It holds the arena.
    SingleRank alone;
    const std::unique_ptr<Transport> transport = make_direct_transport(*engine, alone);
    const Rank rank(built_.graph, plan_, *engine, alone, *transport);
    VariableStore store(rank);
    store.initialise();
    const RowBuffer rows = rows_of(built_, *archive_);
    // It comes first, since the step replaces the weights.
    const TensorComparisons evaluation =
        compare_evaluation(rank, rows, *archive_->evaluation(), batch_->evaluation);
    Executor executor(rank);
    executor.train_step(0, std::array{MicroBatch{&rows}});
    engine->wait();
    const StepResults results(store, archive_->program());
    const auto read = [&](const std::string& name) { return results.read(name); };
    add_agreement(check, "outputs", "the output",
                  compare_outputs(archive_->program(), batch_->training, read));
    add_agreement(check, "gradients", "the gradient of",
                  results.compare_gradients(batch_->training));
    add_agreement(check, "buffers", "the buffer", results.compare_buffers(batch_->training));
    add_agreement(check, "evaluation", "in evaluation mode, the output", evaluation);
  }
  release_free_heap();
  return check;
}

void require_match(const BatchCheck& check, const Path& file) {
  if (check.matches) {
    if (check.suspects.empty()) return;
    const auto gradients = std::ranges::find(check.agreements, "gradients", &Agreement::kind);
    if (gradients == check.agreements.end()) return;
    log_warning(
        "convoy differentiates the forward pass of {}, and leaves out {}. The stored batch's "
        "gradients agree to the {:.2g}% that rounding allows, but those of other batches may not",
        file, join_first(check.suspects, " and ", 3), 100 * gradients->tolerance);
    return;
  }
  const std::string cause =
      check.suspects.empty()
          ? "The module may depend on something that an export cannot see, such as a global "
            "variable, torch.is_grad_enabled(), or the rounding of a cast to a narrow type; if it "
            "does not, please "
            "report this as a bug"
          : fmt::format(
                "The likely cause is {}, since an export keeps only the forward pass. Write it "
                "with plain ops and detach(): x + (f(x) - x).detach() gives f(x) with the gradient "
                "of x, and k * x + (x - k * x).detach() gives x with k times its gradient",
                join_first(check.suspects, " or ", 3));
  throw Error(
      "{} would train differently here than in PyTorch. For its stored batch, these differ: {}. {}",
      file, join_first(check.differences, "; ", 4), cause);
}

void refuse_custom_functions(const pt2::Program& program, const Path& file) {
  const pt2::Node* node = first_in_function(program.graph);
  if (node == nullptr) return;
  throw InputError(
      "{} seems to have a custom autograd.Function at {}, and an export loses its backward pass; "
      "save the module with convoy.save_module, whose stored batch shows whether that changes the "
      "gradients",
      file, node->source);
}

int64_t spare_process_bytes() {
  MemoryLimit limit = node_memory_limit();
  const MemoryLimit own = process_memory_limit();
  limit.tighten(own.bytes, own.source);
  return limit.bytes == 0 ? INT64_MAX : limit.bytes - resident_bytes();
}

}  // namespace convoy
