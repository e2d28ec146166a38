#include "inference_rank.h"

#include <algorithm>

#include "attention_check.h"
#include "convoy/base/units.h"
#include "convoy/exec/variables.h"
#include "convoy/fit/footprint.h"
#include "convoy/model/ensemble.h"
#include "convoy/model/model.h"
#include "convoy/os/limits.h"

namespace convoy {
namespace {

int64_t room_on_gpu(const Session& session) {
  return session.gpu_free_bytes - gpu_library_reserve_bytes;
}

Graph fitted_to_gpu(const Graph& graph, const Session& session) {
  const DeviceModel& device = session.engine->model();
  const int64_t movable = std::ssize(find_movable(graph));
  const auto fits = [&](const Graph& fitted) {
    return make_plan(fitted, device, {}).device_bytes() <= room_on_gpu(session);
  };
  if (Graph fastest = Fitter(graph, device).fit({}).graph; fits(fastest)) return fastest;
  for (int64_t count = 0;; count = 2 * count + 1) {
    const Savings savings{.rounds_each_use = true, .host_variables = count};
    Graph fitted = Fitter(graph, device).fit(savings).graph;
    if (count >= movable || fits(fitted)) return fitted;
  }
}

std::optional<MappedTensor> map_weight(const std::string& name, const InferenceOptions& options) {
  for (size_t member = 0; member < options.members.size(); ++member) {
    const std::string prefix = member_prefix(member);
    if (name.starts_with(prefix)) return options.members[member]->map(name.substr(prefix.size()));
  }
  return options.weights->map(name);
}

Graph fitted_to_device(Graph graph, const Session& session, const InferenceOptions& options) {
  if (session.engine->model().runs_ahead) return fitted_to_gpu(graph, session);
  if (options.weights == nullptr) return graph;
  // Drawing text does too little with each weight to unpack it for every token.
  const int64_t loaded_bytes =
      graph.sample.output_type(output::scores) == nullptr ? 1 << 20 : INT64_MAX;
  const auto find = [&](const Variable& variable) {
    return variable.is_weight() ? map_weight(variable.name, options) : std::nullopt;
  };
  map_weights(graph, find, loaded_bytes);
  return graph;
}

/// Mapped weights do not count, since the system can read them again.
void require_room(const Plan& plan, const Graph& graph, const Session& session,
                  const char* advice) {
  const bool has_gpu = session.engine->model().runs_ahead;
  if (has_gpu && plan.device_bytes() > room_on_gpu(session)) {
    throw Error(ExitStatus::does_not_fit, "the model needs {} of GPU memory, but {} is free; {}",
                format_bytes(plan.device_bytes()),
                format_bytes(std::max<int64_t>(room_on_gpu(session), 0)), advice);
  }
  const int64_t ram = VariableStore::host_bytes(graph) + (has_gpu ? 0 : plan.arena_bytes) +
                      (plan.host ? plan.host->arena_bytes : 0);
  MemoryLimit limit = node_memory_limit();
  const MemoryLimit own = process_memory_limit();
  limit.tighten(own.bytes, own.source);
  if (limit.bytes == 0 || ram <= limit.bytes) return;
  throw Error(ExitStatus::does_not_fit, "the model needs {} of RAM, more than the {} that {}; {}",
              format_bytes(ram), format_bytes(limit.bytes), limit.source, advice);
}

Plan plan_inference(const Graph& graph, const Session& session, const InferenceOptions& options) {
  const DeviceModel& device = session.engine->model();
  Placement placement{.streams = session.engine->stream_count()};
  if (options.on_all_ranks) {
    placement.rank = session.ranks->rank();
    placement.ranks = session.ranks->size();
  }
  if (options.activation_bytes > 0) {
    const int64_t lanes = options.activation_bytes / plan_programs(graph, device).activation_bytes;
    placement.streams = static_cast<int>(std::clamp<int64_t>(lanes, 1, placement.streams));
  }
  Plan plan = make_plan(graph, device, placement);
  if (plan.device_bytes() + graph_bytes(plan) > room_on_gpu(session)) plan.recorded_launches = 0;
  if (options.advice != nullptr) require_room(plan, graph, session, options.advice);
  return plan;
}

}  // namespace

void start_inference_device(const DeviceOptions& options, Session& session,
                            const TrainSpec& train) {
  const ResourceSpec resources{.device = options.kind,
                               .transport = "mpi",  // No tensors pass between the ranks.
                               .threads = options.threads};
  if (resources.device != "auto" && resources.device != "cpu" && resources.device != "cuda") {
    throw InputError("--device must be auto, cpu or cuda, found '{}'", resources.device);
  }
  start_device({.resources = resources, .tf32 = train.tf32, .storage = train.storage}, session);
}

InferenceRank::InferenceRank(Graph graph, Session& session, const InferenceOptions& options)
    : graph_(fitted_to_device(std::move(graph), session, options)),
      plan_(plan_inference(graph_, session, options)),
      rank_(graph_, plan_, *session.engine, *session.ranks, *session.transport,
            start_host_engine(plan_, session)) {
  require_sound_attention(rank_);
  VariableStore(rank_).initialise();
}

}  // namespace convoy
