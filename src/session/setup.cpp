#include "setup.h"

#include <algorithm>

#include "agreement.h"
#include "convoy/base/clock.h"
#include "convoy/base/error_context.h"
#include "convoy/base/heap.h"
#include "convoy/base/log.h"
#include "convoy/base/process_identity.h"
#include "convoy/base/units.h"
#include "convoy/device/rank_order.h"
#include "convoy/engine/cuda.h"
#include "convoy/fit/fit.h"
#include "convoy/os/cores.h"
#include "convoy/plan/peers.h"
#include "convoy/session/sources.h"
#include "devices.h"
#include "run_checks.h"
#include "staging.h"

namespace convoy {
namespace {

/// Before the savings are chosen. NCCL allocates for a peer at the first message, over NVLink some
/// hundred MiB, and the job must fit beside that.
void make_links(int64_t slots, Session& session) {
  Communicator& ranks = *session.ranks;
  Engine& engine = *session.engine;
  const std::vector<int> peers = exchange_peers(ranks.rank(), ranks.size(), slots);
  if (peers.empty()) return;
  check_transport(*session.transport, engine, ranks, peers, engine.reserve(transport_check_bytes));
  // Ranks that share a GPU have divided its memory already, and their links take none.
  if (!engine.model().runs_ahead || session.ranks_on_gpu > 1) return;
  // A plan counts the check's bytes as its own.
  session.gpu_free_bytes = static_cast<CudaEngine&>(engine).free_bytes() + transport_check_bytes;
}

/// The smallest card's, counted as a plan counts it: with the reserves that are already taken.
MemoryLimit gpu_memory_limit(const JobSpec& job, const Session& session, int ranks_on_node) {
  if (!session.engine->model().runs_ahead) return {};
  Communicator& ranks = *session.ranks;
  const int64_t least = std::ranges::min(all_gather(ranks, session.gpu_free_bytes));
  const int communicators = nccl_communicators(ranks.size(), ranks_on_node,
                                               is_staged(job.resources, session.ranks_on_gpu));
  return {least + started_gpu_bytes(communicators),
          fmt::format("the GPU offers ({}{}, and what its libraries hold)", format_bytes(least),
                      session.ranks_on_gpu > 1 ? " free for each rank on it" : " free")};
}

/// What convoy's script has asked the scheduler for, or 0 outside such a script.
int64_t memory_of_script() {
  const std::string text = environment("CONVOY_JOB_MEMORY");
  return text.empty() ? 0 : with_context("CONVOY_JOB_MEMORY", [&] { return parse_bytes(text); });
}

}  // namespace

DeviceFacts start_device(const JobSpec& job, const JobOptions& options, bool debug_sync,
                         Session& session) {
  const int ranks = session.ranks->size();
  if (options.requests("ranks") && job.resources.ranks != ranks) {
    throw InputError(
        "--ranks is {}, but the launcher started {}; pass -np {} to mpirun, under PBS with a host "
        "file, and use the mpirun of the MPI that convoy was built with",
        job.resources.ranks, ranks, job.resources.ranks);
  }
  require_one_job(job, *session.ranks);
  return start_device(request_for(job, debug_sync), session);
}

bool Setup::choose_savings(Session& session, bool stages_in_ram) {
  Communicator& ranks = *session.ranks;
  const std::string node = node_name();
  const int64_t neighbours = std::ranges::count(all_gather_text(ranks, node), node);
  const RankLayout arrangement{.on_gpu = session.engine->model().runs_ahead,
                               .ranks = ranks.size(),
                               .ranks_on_node = static_cast<int>(neighbours),
                               .threads = session.threads,
                               .ranks_on_gpu = session.ranks_on_gpu};
  const MemoryLimit gpu = gpu_memory_limit(workload_.job(), session, arrangement.ranks_on_node);
  bool stages = true;
  if (ranks.rank() == 0) {
    MemoryLimits limits{node_memory_limit(), process_memory_limit(), gpu, 0, memory_of_script()};
    Fit fit = check_fit(workload_, arrangement, limits, {}, session.gpu_architecture);
    fit.require();
    stages = !stages_in_ram || workload_.staged_bytes() <= fit.spare_node_bytes;
    if (stages_in_ram && stages) {
      limits.allows_caching = false;  // The copy takes that memory.
      fit = check_fit(workload_, arrangement, limits, {}, session.gpu_architecture);
    }
    record_fit(fit, arrangement.on_gpu);
  }
  ranks.broadcast(&savings_, sizeof savings_);
  ranks.broadcast(&caching_, sizeof caching_);
  return broadcast(ranks, stages);
}

void Setup::record_fit(const Fit& fit, bool on_gpu) {
  savings_ = fit.savings;
  caching_ = fit.caching;
  facts_.set("planned_host_bytes", total_of(fit.footprint.host));
  facts_.set("planned_host_parts", parts_tree(fit.footprint.host));
  if (on_gpu) {
    facts_.set("planned_gpu_bytes", total_of(fit.footprint.gpu));
    facts_.set("planned_gpu_parts", parts_tree(fit.footprint.gpu));
  }
  facts_.set("savings", to_tree(fit.steps));
  for (const SavingStep& step : fit.steps) {
    if (!step.is_always_taken()) log_info("to fit: {}, which {}", step.text, step.effect());
  }
}

void Setup::stage(Workload& workload, const Path& folder, Communicator& ranks) {
  const Stopwatch watch;
  const int64_t bytes = size_of_files(workload.data_files());
  staged_ = stage_data(workload, folder, ranks);
  staging_seconds_ = watch.seconds();
  log_info("staged {} of data in {} in {}", format_bytes(bytes),
           staged_ ? staged_->folder() : folder, format_seconds(*staging_seconds_));
}

Setup::Setup(Workload& workload, const JobSource& source, Session& session, bool is_new_run)
    : workload_(workload), data_signature_(workload.data_signature()) {
  const JobSpec& job = workload.job();
  const Graph& graph = workload.graph();
  const DatasetInfo& info = workload.data().train->info();
  Communicator& ranks = *session.ranks;
  Engine& engine = *session.engine;
  const std::string samples = job.data.patch
                                  ? fmt::format("{} in patches", count_of(info.rows, "case"))
                                  : fmt::format("{} samples", info.rows);
  log_info("job {}: {} parameters, {} of {}, a batch of {} in {} of {}", job.name,
           graph.parameter_count(), samples,
           info.has_only_arrays() ? describe_fields(info.arrays) : format_shape(info.image_shape),
           job.train.batch, count_of(graph.slots, "micro-batch"), graph.micro_batch);
  int64_t frozen = 0;
  for (const Variable& variable : graph.variables) {
    if (variable.is_parameter() && !variable.rule) frozen += element_count(variable.shape);
  }
  if (frozen > 0)
    log_info("{} parameters learn, and {} are frozen", graph.parameter_count() - frozen, frozen);
  if (ranks.size() > graph.slots) log_warning(idle_ranks_message(graph, ranks.size()));
  for (const std::string& warning :
       {small_micro_batch_warning(job), cropped_cases_warning(workload)}) {
    if (!warning.empty()) log_warning(warning);
  }
  for (const Dataset* held_out : {workload.data().eval, workload.data().test}) {
    if (held_out != nullptr) warn_of_fixed_patches(job, *held_out);
  }
  make_links(graph.slots, session);
  const Path staging = find_staging_folder(workload, source, ranks);
  const bool stages_in_ram = std::ranges::max(all_gather(ranks, is_in_ram(staging) ? 1 : 0)) > 0;
  const bool may_stage = choose_savings(session, stages_in_ram);
  if (!may_stage) {
    log_warning(
        "the data is read in place, since {} lies in RAM, and the job's memory has no room for its "
        "{}; raise --memory, or set data.stage to a folder on the node's disk",
        staging, format_bytes(workload.staged_bytes()));
  }
  const int64_t data_memory = std::max(savings_.data_memory, caching_.data_memory);
  if (data_memory > 0) workload.limit_data_memory(data_memory);
  workload.read_with(session.threads, caching_.keeps_pages);
  const std::string slow = slow_chunks_warning(workload.data(), ranks.size());
  if (!slow.empty()) log_warning(slow);
  graph_ = Fitter(graph, engine.model()).fit(savings_).graph;
  release_free_heap();  // A search for savings tries many graphs.
  const int streams =
      engine.model().runs_ahead ? gpu_lanes(work_of(graph_)) : engine.stream_count();
  plan_ =
      make_plan(graph_, engine.model(), savings_.placement(ranks.rank(), ranks.size(), streams));
  log_info("memory per rank: {} on the {} device, and at most {} of RAM in all",
           format_bytes(plan_.device_bytes()), engine.model().name,
           format_bytes(facts_.integer_or("planned_host_bytes", 0)));
  if (is_new_run && ranks.rank() == 0) {
    check_modules(job, session.threads, facts_.integer_or("planned_host_bytes", 0));
  }
  rank_.emplace(graph_, plan_, engine, ranks, *session.transport,
                start_host_engine(plan_, session));
  if (engine.model().runs_ahead && ranks.rank() == 0) {
    convolutions_ = review_convolutions(graph, job.train.tf32, [&](const ConvCommand& command) {
      return static_cast<CudaEngine&>(engine).choice_for(command);
    });
    for (const std::string& line : convolutions_.grave_setbacks()) log_warning(line);
    facts_.set("convolutions", to_tree(convolutions_));
  }
  if (!staging.empty() && may_stage) stage(workload, staging, ranks);
}

void Setup::keep_timings(const std::string& site, const char* command, const DeviceFacts& facts,
                         Timings timings, const ReadingFacts& reading, double step_wait_seconds,
                         std::optional<double> undisturbed_step_seconds) const {
  const bool is_telling = timings.steps >= 10 || (timings.steps >= 2 && timings.step_seconds >= 1);
  if (!is_telling) return;
  timings.start_seconds = std::max(
      timings.start_seconds - staging_seconds_.value_or(0) - reading.first_wait_seconds, 0.0);
  record_measurement(workload_.work(work_of(graph_), savings_).signature,
                     {.site = site,
                      .host = find_own_cores().host,
                      .command = command,
                      .gpu = facts.gpu ? facts.gpu->name : "",
                      .ranks = facts.ranks,
                      .threads = facts.threads,
                      .timings = timings,
                      .data = data_signature_,
                      .read_bytes_per_second = reading.bytes_per_second,
                      .step_wait_seconds = step_wait_seconds,
                      .undisturbed_step_seconds = undisturbed_step_seconds,
                      .staging_seconds = staging_seconds_});
}

}  // namespace convoy
