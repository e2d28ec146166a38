#include "convoy/model/model.h"

#include "convoy/model/windows.h"
#include "convoy/ops/elementwise.h"
#include "convoy/ops/half_weights.h"
#include "convoy/ops/ops.h"
#include "tasks/common/averaging.h"
#include "tasks/common/pictures.h"
#include "tasks/common/task.h"

namespace convoy {
namespace {

const TaskType& type_of(const JobSpec& job) {
  return task_types().at(job.task.type);
}

void refuse_other_use(const JobSpec& job, const char* wanted) {
  const char* advice = type_of(job).other_use;
  if (advice == nullptr) return;
  throw InputError("the task \"{}\" makes no {}: {}", job.task.type, wanted, advice);
}

Graph empty_graph(const JobSpec& job, const DataShape& data) {
  Graph graph{.slots = job.train.slots(), .micro_batch = job.train.micro_batch};
  if (data.pixels == DType::u8) graph.scoring.white = UINT8_MAX;
  if (data.pixels == DType::u16) graph.scoring.white = UINT16_MAX;
  return graph;
}

void add_sample_program(TaskBuilder& task) {
  Builder builder = task.new_builder(Mode::eval);
  type_of(task.job).sample(task, builder);
  ops::fuse_views(builder.program());
  task.graph.sample = std::move(builder.program());
}

/// Call it last, since it also rewrites the training programs for their frozen weights.
void finish_precision(Graph& graph, DType storage) {
  if (!is_half(storage)) return;
  // Distances must not depend on the precision of the run that they judge.
  ops::mix_precision(graph.eval, storage, std::string(features_prefix));
  for (EvalEnd& end : graph.eval_ends) ops::mix_precision(end.program, storage);
  ops::mix_precision(graph.sample, storage);
  ops::store_frozen_in_half(graph, storage);
}

void fuse_chains(Graph& graph) {
  for (Program* program : graph.programs()) ops::fuse_elementwise(*program);
}

}  // namespace

Model build_model(JobSpec& job, const DataShape& data, const FeatureNetwork* features) {
  ensure(job.networks.at(0).optimizer.schedule_steps > 0, "the schedule's length is known");
  ensure(job.task.features.has_value() == (features != nullptr), "the features have been opened");
  Graph graph = empty_graph(job, data);
  DataShape fed = data;
  TaskBuilder task{graph, job, fed, features};
  type_of(job).build(task, Mode::train);
  fed = shape_in_inference(job, data);
  type_of(job).build(task, Mode::eval);
  // A run draws only pictures.
  if (type_of(job).sample != nullptr && !job.task.reads_text()) add_sample_program(task);
  average_weights(graph, job);
  finish_precision(graph, job.train.storage);
  fuse_chains(graph);
  return {std::move(graph), task.label_limit};
}

Model build_evaluator(JobSpec& job, const DataShape& data, const FeatureNetwork* features) {
  Graph graph = empty_graph(job, data);
  const DataShape fed = shape_in_inference(job, data);
  TaskBuilder task{graph, job, fed, features};
  type_of(job).build(task, Mode::eval);
  finish_precision(graph, job.train.storage);
  fuse_chains(graph);
  return {std::move(graph), task.label_limit};
}

void require_predictor(const JobSpec& job) {
  if (type_of(job).predict != nullptr) return;
  refuse_other_use(job, "predictions");
  throw InputError("the task \"{}\" makes no predictions from images; use convoy sample",
                   job.task.type);
}

Graph build_plain_predictor(JobSpec& job, const DataShape& data) {
  const auto predict = job.task.reads_text() ? type_of(job).score_text : type_of(job).predict;
  ensure(predict != nullptr, "the task predicts, or scores text");
  Graph graph = empty_graph(job, data);
  const DataShape fed = shape_in_inference(job, data);
  TaskBuilder task{graph, job, fed};
  Builder builder = task.new_builder(Mode::eval);
  builder.program().output(output::prediction, predict(task, builder));
  graph.eval = std::move(builder.program());
  return graph;
}

Graph build_predictor(JobSpec& job, const DataShape& data) {
  require_predictor(job);
  Graph graph = build_plain_predictor(job, data);
  ops::fuse_views(graph.eval);
  finish_precision(graph, job.train.storage);
  fuse_chains(graph);
  return graph;
}

Graph build_sampler(JobSpec& job, const DataShape& data) {
  if (type_of(job).sample == nullptr) {
    refuse_other_use(job, "samples");
    std::vector<std::string> others;
    for (const auto& [name, type] : task_types()) {
      if (type.sample != nullptr) others.push_back(name);
    }
    throw InputError("the task \"{}\" has nothing to draw; convoy sample is for the tasks {}",
                     job.task.type, join(others));
  }
  Graph graph = empty_graph(job, data);
  TaskBuilder task{graph, job, data};
  add_sample_program(task);
  ops::store_frozen_in_half(graph, job.train.storage);
  fuse_chains(graph);
  return graph;
}

}  // namespace convoy
