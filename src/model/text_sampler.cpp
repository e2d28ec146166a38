#include "convoy/model/text_sampler.h"

#include <algorithm>

#include "convoy/ops/decoding.h"
#include "convoy/ops/elementwise.h"
#include "convoy/ops/half_weights.h"
#include "convoy/ops/tensor.h"
#include "tasks/common/task.h"

namespace convoy {
namespace {

bool has_layer_of_type(const JobSpec& job, std::string_view type) {
  return std::ranges::count(job.networks.at(0).layers, type, &LayerSpec::type) > 0;
}

/// The tokens in each run of the prefill program, or 0 for none.
int64_t prefill_chunk(const JobSpec& job, int64_t tokens) {
  constexpr int64_t least_chunk = 4;
  constexpr int64_t most_chunk = 512;
  if (tokens < least_chunk || !has_layer_of_type(job, "attention") ||
      has_layer_of_type(job, "lstm") || has_layer_of_type(job, "gru")) {
    return 0;
  }
  return ceil_div(tokens, ceil_div(tokens, most_chunk));
}

Program build_text_program(TaskBuilder& task, const Decoding& decoding) {
  Builder builder = task.new_builder(Mode::eval);
  builder.decoding = decoding;
  task_types().at(task.job.task.type).sample(task, builder);
  ops::fuse_views(builder.program());
  return std::move(builder.program());
}

void keep_stored_types(Graph& graph, const TextSamplerSetting& setting) {
  for (Variable& variable : graph.variables) {
    if (!variable.is_parameter() || variable.shape.size() < 2) continue;
    if (const DType stored = setting.stored_type(variable.name); is_half(stored)) {
      variable.dtype = stored;
    }
  }
}

}  // namespace

bool can_sample_text(const JobSpec& job) {
  return job.task.reads_text() && task_types().at(job.task.type).sample != nullptr;
}

bool has_window(const JobSpec& job) {
  return job.has_module() || has_layer_of_type(job, "attention") ||
         has_layer_of_type(job, "positions");
}

std::optional<int64_t> learned_positions(const JobSpec& job) {
  if (job.has_module()) return job.task.sequence_length;
  std::optional<int64_t> least;
  for (const LayerSpec& layer : job.networks.at(0).layers) {
    if (layer.type != "positions") continue;
    // The layer itself refuses a bad value.
    const Tree& given = layer.table.get("length");
    const bool is_given = given.is(Tree::Kind::integer) && given.integer() > 0;
    least =
        std::min(least.value_or(INT64_MAX), is_given ? given.integer() : job.task.sequence_length);
  }
  return least;
}

Graph build_text_sampler(JobSpec& job, const DataShape& data, const TextSamplerSetting& setting) {
  ensure(job.train.micro_batch == 1, "one text is drawn at a time");
  Graph graph;
  TaskBuilder task{graph, job, data};
  const int64_t chunk = prefill_chunk(job, setting.prefilled_tokens);
  // The caches also have room for the padding in the last chunk.
  const int64_t capacity =
      std::max(setting.cached_tokens, chunk > 0 ? round_up(setting.prefilled_tokens, chunk) : 0);
  graph.sample = build_text_program(task, {1, capacity, job.task.sequence_length});
  const bool has_caches = has_window(job) && !job.has_module();
  if (chunk > 0) {
    graph.prefill = build_text_program(task, {chunk, capacity, job.task.sequence_length});
    ops::end_at_last_cache(graph.prefill);
  }
  if (has_caches) keep_stored_types(graph, setting);
  ops::store_frozen_in_half(graph, job.train.storage);
  if (has_caches) ops::use_matrix_vector(graph.sample);
  for (Program* program : graph.programs()) ops::fuse_elementwise(*program);
  return graph;
}

}  // namespace convoy
