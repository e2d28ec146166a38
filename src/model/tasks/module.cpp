// A PyTorch module that takes arrays of the dataset, and returns its own loss and metrics.
#include <algorithm>
#include <utility>

#include "common/module_arguments.h"
#include "convoy/base/metric_names.h"
#include "import/module_network.h"

namespace convoy::tasks::module {
namespace {

TaskSpec read(TaskKeys& /*keys*/) {
  return {.data_keys = {"inputs", "sequence_length", "ignore_index"}};
}

const pt2::TensorMeta& meta_of_result(const pt2::Program& program, size_t index) {
  return program.graph.tensors.at(program.outputs.at(index).value);
}

/// The place of the result named `loss`, or else of a lone result or a tuple's first.
std::optional<size_t> find_loss(const pt2::Program& program) {
  for (const char* name : {"loss", "", "0"}) {
    const auto found = std::ranges::find(program.outputs, name, &pt2::Port::name);
    if (found != program.outputs.end()) return found - program.outputs.begin();
  }
  return std::nullopt;
}

void require_loss(const NetworkSpec& network, const pt2::Program& program) {
  const std::optional<size_t> loss = find_loss(program);
  if (!loss) {
    refuse_module(network,
                  fmt::format("forward() returns {}, but no 'loss'; return the mean loss of its "
                              "samples, alone or under that key",
                              program.outputs.empty()
                                  ? "no tensor"
                                  : join(transformed(program.outputs, &pt2::Port::name))));
  }
  const pt2::TensorMeta& meta = meta_of_result(program, *loss);
  if (element_count(meta.shape) == 1 && meta.scalar == pt2::Scalar::real) return;
  refuse_module(
      network,
      fmt::format("forward() returns {} of {} as its loss; return one real number, the "
                  "mean loss of its samples, or choose a task that has a loss of its own",
                  meta.shape.empty() ? "one number" : "a tensor " + format_shape(meta.shape),
                  meta.dtype));
}

void bind(JobSpec& job) {
  const NetworkSpec& network = job.networks[0];
  if (!network.module) {
    job.section("task").fail_at("type",
                                "the task \"module\" takes its loss from a PyTorch module; give "
                                "[networks.model] a 'file' in place of 'layers'");
  }
  require_loss(network, network.module->archive->program());
  ask_for_arguments(network, job.section("task"), job.task);
}

/// A result's name in the logs. It gives way to the names that records and variables have.
std::string metric_name(const std::string& result, const pt2::Program& program) {
  std::string name = is_digits(result) ? "metric_" + result : lowercase(result);
  // A tuple's second item is often a dict of metrics.
  if (const size_t dot = name.find('.');
      dot != std::string::npos && is_digits(name.substr(0, dot))) {
    name.erase(0, dot + 1);
  }
  const bool is_tensor = std::ranges::any_of(
      program.stored, [&](const auto& entry) { return entry.second.name == name; });
  const bool is_reserved = is_among(name, {"loss",
                                           "step",
                                           "kind",
                                           "epoch",
                                           "lr",
                                           "samples",
                                           "loss_scale",
                                           "skipped_steps",
                                           "data",
                                           "weights",
                                           "checkpoint",
                                           "classes",
                                           "points",
                                           output::scores,
                                           output::truth,
                                           output::picture,
                                           output::reference,
                                           output::values,
                                           output::targets,
                                           output::prediction});
  return is_tensor || is_reserved ? "mean_" + name : name;
}

/// Reports a mean over the micro-batch as the sum that a metric must be.
void report_mean(Builder& builder, TaskBuilder& task, const std::string& name, ValueId mean) {
  if (std::ranges::count(builder.phase().metrics, name, &Metric::name) > 0) {
    task.refuse_output(0, "forward() returns two metrics called '{}'; rename one", name);
  }
  const auto samples = static_cast<float>(task.graph.micro_batch);
  builder.metric({name, "samples"}, builder.apply(ops::scale(samples), {mean}));
}

/// Builds the program for micro-batches of the graph's present size.
void build_pass(TaskBuilder& task, Mode mode) {
  const NetworkSpec& network = task.job.networks[0];
  const pt2::Archive& archive = *network.module->archive;
  const pt2::Program& program = mode == Mode::eval && archive.evaluation() != nullptr
                                    ? *archive.evaluation()
                                    : archive.program();
  require_loss(network, program);
  Builder builder = task.new_builder(mode);
  const aten::Tensors arguments = feed_arguments(builder, task);
  task.use(builder, 0);
  const std::vector<aten::NamedTensor> results =
      add_module_pass(builder, network, arguments, {.draws_in_evaluation = true});
  builder.program().begin_layer("loss");
  const auto as_number = [&](size_t index) {
    return aten::reshape(results.at(index).tensor, {1}).value(builder);
  };
  const size_t loss_index = find_loss(program).value();
  const ValueId loss = builder.apply(ops::scale(1), {as_number(loss_index)});  // It gives fp32.
  report_mean(builder, task, "loss", loss);
  for (size_t index = 0; index < results.size(); ++index) {
    if (index == loss_index || results[index].tensor.rank() > 0) continue;
    report_mean(builder, task, metric_name(results[index].name, program), as_number(index));
  }
  if (mode == Mode::eval) {
    const auto samples = static_cast<float>(task.graph.micro_batch);
    builder.metric({"samples"}, builder.apply(ops::fill({1}, samples), {}));
  }
  task.finish(builder, loss, 1 / static_cast<double>(task.graph.micro_batch));
}

/// The size of the last micro-batch of held-out data, which takes the rows that whole ones leave.
/// Where the export allows no batch that small, the last whole one takes them too. It is 0 if
/// nothing is left, or if the export allows neither.
int64_t last_micro_batch(int64_t rows, int64_t whole, Range allowed) {
  const int64_t left = rows % whole;
  if (left == 0 || left >= allowed.begin) return left;
  return rows > whole && whole + left < allowed.end ? whole + left : 0;
}

/// Padding would enter the module's mean, so each uneven end gets a program of its own size.
void build_evaluation(TaskBuilder& task) {
  Graph& graph = task.graph;
  const int64_t whole = graph.micro_batch;
  const Range allowed = task.job.networks[0].module->micro_batches;
  graph.takes_padding = false;
  for (const int64_t rows : task.data.held_out_rows) {
    const int64_t size = last_micro_batch(rows, whole, allowed);
    if (size == 0 && rows < whole) {
      task.refuse_output(0, "the module takes at least {}, but the held-out data has only {}",
                         count_of(allowed.begin, "sample"), rows);
    }
    if (size == 0 || graph.find_eval_end(rows) != nullptr) continue;
    graph.micro_batch = size;
    build_pass(task, Mode::eval);
    graph.eval_ends.push_back({size, std::exchange(graph.eval, {})});
    graph.micro_batch = whole;
  }
  build_pass(task, Mode::eval);
}

void require_known_direction(TaskBuilder& task) {
  const std::string& metric = task.job.train.select_by;
  if (std::ranges::count(task.graph.eval_metrics, metric, &Metric::name) == 0) return;
  if (is_cost(metric).has_value()) return;
  task.job.section("train").fail_at(
      "select_by",
      "the name '{0}' does not tell whether more or less is better; have forward() return it as "
      "'{0}_score' or as '{0}_error'",
      metric);
}

void build(TaskBuilder& task, Mode mode) {
  if (mode == Mode::train) return build_pass(task, mode);
  build_evaluation(task);
  require_known_direction(task);
}

}  // namespace

TaskType type() {
  return {.keys = {"inputs", "sequence_length", "ignore_index"},
          .read = read,
          .build = build,
          .bind = bind,
          .other_use =
              "its module returns a loss, and what else it can do is known only to PyTorch; load "
              "the trained weights there with convoy.load_weights(model, RUN)"};
}

}  // namespace convoy::tasks::module
