#include "convoy/fit/footprint.h"

#include <algorithm>
#include <bit>

#include "convoy/data/read_ahead.h"
#include "convoy/data/staging.h"
#include "convoy/eval/evaluation.h"
#include "convoy/eval/sampler.h"
#include "convoy/exec/variables.h"
#include "convoy/fit/fit_search.h"
#include "convoy/os/process.h"
#include "convoy/plan/peers.h"
#include "convoy/pt2/archive.h"
#include "convoy/weights/frozen_base.h"
#include "convoy/weights/huggingface.h"

namespace convoy {
namespace {

constexpr int64_t kib = 1 << 10;
constexpr int64_t mib = 1 << 20;

// Upper bounds on what was measured on Linux x86-64, with Open MPI 4.1 and HDF5 1.10.
constexpr int64_t program_bytes = 62 * mib;
constexpr int64_t bytes_per_peer = 64 * kib;
constexpr int64_t bytes_per_node = 4 * kib;  // of the graph and the job
constexpr int64_t bytes_per_saved_array = 8 * kib;
constexpr int64_t bytes_per_host_thread = 256 * kib;
constexpr int64_t bytes_per_slot = kib;
constexpr int64_t unbacked_library_bytes = 32 * mib;
constexpr int helper_threads = 7;  // the loader, the folder's lock, three watches, two of MPI's

// What a network's library pins for each rank, by its defaults: this was not measured. UCX's three
// InfiniBand transports each post 4,096 buffers of about 8 KiB, and add 1,024 at a time for
// sending. libfabric's RxM has 2,048 buffers of 16 KiB, and posts 128 more for each peer.
constexpr int64_t network_bytes = 128 * mib;
constexpr int64_t network_bytes_per_peer = 2 * mib;

// On an H100 with CUDA 13, cuDNN 9.19 and NCCL 2.28, a started rank held 611 MiB of the card and a
// communicator of one rank 580 MiB. A whole rank took under 1 GiB of RAM. NCCL's links between
// cards were not measured.
constexpr int64_t cuda_context_bytes = 640 * mib;
constexpr int64_t nccl_gpu_bytes = 700 * mib;
constexpr int64_t cuda_host_bytes = 1536 * mib;
constexpr int64_t nccl_host_bytes = 512 * mib;

// A user of driver 470 saw 64 KiB on the GPU for each kernel of a graph, in topic 244901 of
// NVIDIA's forums. This estimate is twice that, since a library's call may be several kernels. For
// RAM there is no report.
constexpr int64_t gpu_bytes_per_recorded_launch = 128 * kib;
constexpr int64_t host_bytes_per_recorded_launch = 32 * kib;

void add(MemoryParts& parts, const std::string& name, int64_t bytes) {
  if (bytes == 0) return;
  const auto known = std::ranges::find(parts, name, &MemoryPart::name);
  MemoryPart& part = known != parts.end() ? *known : parts.emplace_back(MemoryPart{name});
  part.bytes = checked_add(part.bytes, bytes);
}

void add_arena(MemoryParts& parts, const Plan& plan, const std::string& prefix = "") {
  for (const Region& region : plan.regions) {
    add(parts, prefix + region.purpose, round_up(region.bytes, arena_alignment));
  }
  add(parts, "exchange", plan.link_check_bytes);
}

int64_t saved_arrays(const Graph& graph) {
  int64_t count = 0;
  for (const Variable& variable : graph.variables) {
    if (variable.is_saved()) count += 1 + std::ssize(variable.state_names());
  }
  return count;
}

/// A module's constants are doubles while a pass is built. Their initialisers then keep floats.
int64_t folded_bytes(const Graph& graph) {
  if (graph.folded_values == 0) return 0;
  int64_t bytes = checked_mul(graph.folded_values, sizeof(double));
  for (const Variable& variable : graph.variables) {
    if (variable.role == Variable::Role::constant) bytes += byte_count(variable.shape, DType::f32);
  }
  return bytes;
}

void note_reuse(Footprint& footprint, const Plan& plan) {
  std::vector<const ProgramPlan*> programs{&plan.eval, &plan.sample};
  for (const ProgramPlan& end : plan.eval_ends) programs.push_back(&end);
  for (const PhasePlan& phase : plan.phases) programs.push_back(&phase.program);
  footprint.activation_bytes = plan.activation_bytes;
  for (const ProgramPlan* program : programs) {
    footprint.live_bytes = std::max(footprint.live_bytes, program->peak_live_bytes);
    footprint.unshared_bytes = std::max(footprint.unshared_bytes, program->unshared_bytes);
  }
}

int64_t others_state_bytes(const Plan& plan) {
  int64_t chunks = 0;
  for (const PhasePlan& phase : plan.phases) {
    for (const Bucket& bucket : phase.buckets)
      chunks += bucket.chunks.size() - bucket.own_chunks.size();
  }
  return byte_count({std::ssize(plan.state.resident), chunks, chunk_floats}, DType::f32) +
         (plan.host ? others_state_bytes(*plan.host) : 0);
}

void add_reading(Footprint& footprint, const TrainingData& data, int64_t staged_bytes) {
  const DataBudget& budget = footprint.data;
  add(footprint.host, "data", budget.least_bytes);
  add(footprint.host, "data cache", budget.cache_bytes);
  int64_t held_out = 0;
  bool has_readers = data.train->concurrency() != Concurrency::none;
  for (const Dataset* dataset : {data.eval, data.test}) {
    if (dataset == nullptr) continue;
    held_out = std::max(held_out, read_ahead_bytes(*dataset) + dataset->info().summarising_bytes);
    has_readers = has_readers || dataset->concurrency() != Concurrency::none;
  }
  // The passes over the data at start-up, and staging, end before the loader takes its memory.
  const DatasetInfo& train = data.train->info();
  const int64_t start_up = std::max(
      std::max(read_ahead_bytes(*data.train) + train.scratch_bytes, train.summarising_bytes) +
          train.reading_bytes,
      staging_buffer_bytes(staged_bytes));
  add(footprint.host, "reads in flight",
      budget.reader_bytes + std::max(held_out, start_up - budget.held_bytes()));
  // A decompressor's output grows by doubling, and leaves the rest untouched.
  footprint.unbacked_bytes += budget.decoding_bytes;
  // An evaluation has readers beside the loader's, and so has the first look at a file's chunks.
  const int64_t threads = budget.readers - 1 + (has_readers ? ample_readers : 0);
  footprint.unbacked_bytes += threads * reader_stack_bytes;
}

/// One held-out dataset is evaluated at a time.
void add_stitching(Footprint& footprint, const Graph& graph, const TrainingData& data,
                   const RankLayout& layout) {
  const int64_t gpu_lanes = layout.on_gpu ? footprint.lanes : 0;
  int64_t bytes = 0;
  for (const Dataset* dataset : {data.eval, data.test}) {
    if (dataset == nullptr) continue;
    bytes = std::max(bytes, Evaluator::window_bytes(graph, *dataset, gpu_lanes, layout.ranks,
                                                    {layout.threads, true}));
  }
  if (bytes == 0) return;
  add(footprint.host, "stitching windows", bytes);
  // Beside a GPU, one more thread hands the work to the others.
  footprint.unbacked_bytes += layout.threads * reader_stack_bytes + thread_stack_bytes;
}

void add_cpu_engine(Footprint& footprint, const Plan& plan, const CpuOverhead& cpu, int threads) {
  // A lane prepares its programs once for each buffer of sums.
  const int64_t copies = std::ranges::count(plan.regions, "gradients", &Region::purpose);
  add(footprint.host, "threads and kernels",
      cpu.shared_bytes + threads * cpu.thread_bytes + copies * cpu.copy_bytes);
  footprint.unbacked_bytes += cpu.unbacked_bytes;
}

void add_gpu_engine(Footprint& footprint, const Plan& plan, const RankLayout& layout,
                    bool stages_exchange) {
  const int communicators = nccl_communicators(layout.ranks, layout.ranks_on_node, stages_exchange);
  for (const RoundedRun& run : plan.rounded) {
    footprint.rounded_bytes += byte_count({run.floats.size()}, run.type);
  }
  footprint.graph_bytes = graph_bytes(plan);
  add(footprint.gpu, "reserve: CUDA, cuDNN, cuBLAS",
      cuda_context_bytes + gpu_library_reserve_bytes);
  add(footprint.gpu, "reserve: NCCL", communicators * nccl_gpu_bytes);
  add(footprint.gpu, "reserve: CUDA graphs", footprint.graph_bytes);
  add(footprint.host, "pinned buffers", 3 * pinned_buffer_bytes);
  if (layout.ranks > 1 && stages_exchange) {
    // A rank's run of slots is at most this many subtrees. It sends each, and receives as much.
    const int64_t subtrees =
        2 * static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(plan.slots.size())));
    add(footprint.host, "exchange", checked_mul(2 * subtrees, plan.flat.bytes()));
  }
  add(footprint.host, "host-resident gradients", plan.spills.host_bytes);
  if (plan.host) {
    add_arena(footprint.host, *plan.host, "host-resident ");
    add(footprint.host, "threads and kernels", layout.threads * bytes_per_host_thread);
  }
  add(footprint.host, "reserve: CUDA's libraries",
      cuda_host_bytes + communicators * nccl_host_bytes +
          plan.recorded_launches * host_bytes_per_recorded_launch);
}

}  // namespace

int64_t count_nodes(const Graph& graph) {
  int64_t count = 0;
  for (const Phase& phase : graph.phases) count += std::ssize(phase.program.nodes());
  return count;
}

int64_t total_of(const MemoryParts& parts) {
  int64_t total = 0;
  for (const MemoryPart& part : parts) total = checked_add(total, part.bytes);
  return total;
}

int64_t class_name_bytes(const Graph& graph, const TrainingData& data) {
  // Upper bounds on what was measured with 10,000 to 1,000,000 names, of 8 to 2,000 bytes.
  constexpr int64_t copies_of_record = 9;
  constexpr int64_t bytes_per_name_in_trees = 160;
  constexpr int64_t bytes_per_string = 48;
  int64_t bytes = copies_of_record * std::ssize(graph.inputs) +
                  std::ssize(data.train->info().classes) * bytes_per_name_in_trees;
  for (const Dataset* dataset : {data.train, data.eval, data.test}) {
    if (dataset == nullptr) continue;
    for (const std::string& name : dataset->info().classes) {
      bytes += std::ssize(name) + bytes_per_string;
    }
  }
  return bytes;
}

int64_t module_bytes(const JobSpec& job) {
  // Upper bounds on what was measured with libarchive 3.6, and graphs of up to 2,000 values. Most
  // of a value's share is its JSON while that is parsed.
  constexpr int64_t zip_library_bytes = 12 * mib;
  constexpr int64_t bytes_per_value = 12 * kib;
  int64_t values = 0;
  for (const NetworkSpec& network : job.networks) {
    if (network.module) values += std::ssize(network.module->archive->program().graph.tensors);
  }
  constexpr int64_t copies_in_a_save = 4;
  const int64_t stored = copies_in_a_save * std::ssize(graphs_of(job));
  return job.has_module() ? zip_library_bytes + values * bytes_per_value + stored : 0;
}

int nccl_communicators(int ranks, int ranks_on_node, bool stages_exchange) {
  if (ranks == 1 || stages_exchange) return 0;
  return ranks_on_node > 1 && ranks_on_node < ranks ? 2 : 1;
}

int64_t graph_bytes(const Plan& plan) {
  return checked_mul(plan.recorded_launches, gpu_bytes_per_recorded_launch);
}

int64_t started_gpu_bytes(int communicators) {
  return cuda_context_bytes + communicators * nccl_gpu_bytes;
}

Footprint FitProblem::footprint(const FittedGraph& saving, Savings savings) const {
  if (layout.on_gpu && !allows_cuda_graphs()) savings.skips_graphs = true;
  TrainingData limited = data;
  if (savings.data_memory > 0) limited.memory = savings.data_memory;
  const Graph& run = saving.graph;
  const Placement placement =
      savings.placement(rank_with_most_buffers(layout.ranks, run.slots), layout.ranks,
                        cpu ? layout.threads : gpu_lanes(saving.work));
  const Plan plan = is_one_ranks ? place_rank(saving.programs, run, device(), placement)
                                 : place_largest_rank(saving.programs, run, device(), placement);
  const int threads = cpu || plan.host ? layout.threads : 1;
  const int64_t slots = ceil_div(run.slots, layout.ranks);
  Footprint footprint{
      .data = budget_for(limited, layout.ranks),
      .unbacked_bytes = (threads + helper_threads) * thread_stack_bytes + unbacked_library_bytes,
      .lanes = std::ssize(plan.lanes),
      .others_state_bytes = others_state_bytes(plan)};
  note_reuse(footprint, plan);
  footprint.resident_state_bytes =
      byte_count({std::ssize(plan.state.resident), plan.state.resident_floats}, DType::f32);
  add_arena(cpu ? footprint.host : footprint.gpu, plan);
  add_reading(footprint, data, staged_bytes);
  add(footprint.host, "evaluation",
      Evaluator::host_bytes(run, data.most_held_out_rows(), footprint.lanes, layout.ranks));
  add_stitching(footprint, run, data, layout);
  add(footprint.host, "sample grids", grid_host_bytes(run));
  add(footprint.host, "checkpointing",  // VariableStore's buffers, and HDF5's records.
      VariableStore::host_bytes(run) + saved_arrays(run) * bytes_per_saved_array);
  // The reserve covers a few.
  if (class_name_bytes > mib) add(footprint.host, "class names", class_name_bytes);
  add(footprint.host, "reserve: PyTorch modules", module_bytes);
  if (const int64_t folded = folded_bytes(run); folded > mib) {
    add(footprint.host, "a module's constants", folded);
  }
  if (cpu) {
    add_cpu_engine(footprint, plan, *cpu, threads);
  } else {
    add_gpu_engine(footprint, plan, layout, stages_exchange);
  }
  if (const int remote = layout.ranks - layout.ranks_on_node; remote > 0) {
    // Rank 0 also has a link to each rank for heartbeats, which its node's ranks pay for together.
    const int64_t links =
        std::ssize(exchange_peers(0, layout.ranks, slots)) + remote / layout.ranks_on_node;
    add(footprint.host, "reserve: network buffers", network_bytes + links * network_bytes_per_peer);
  }
  add(footprint.host, "reserve: program, MPI, HDF5",
      program_bytes + layout.ranks * bytes_per_peer + slots * bytes_per_slot +
          count_nodes(run) * bytes_per_node);
  return footprint;
}

int64_t frozen_copy_bytes(const TrainingJob& training) {
  const TrainSpec& train = training.job().train;
  const bool copies = train.init.empty()
                          ? modules_need_base(training.graph())
                          : train.copy_frozen.value_or(!is_huggingface_folder(train.init));
  if (!copies) return 0;
  int64_t bytes = 0;
  for (const Variable& variable : training.graph().variables) {
    if (belongs_in_base(variable))
      bytes = checked_add(bytes, byte_count(variable.shape, DType::f32));
  }
  return bytes;
}

int64_t checkpoint_bytes(const TrainingJob& training) {
  const Graph& graph = training.graph();
  const bool has_base = !training.job().train.init.empty() || modules_need_base(graph);
  int64_t bytes = 16 * kib + saved_arrays(graph) * kib;  // HDF5's records and the job's text
  bytes += std::ssize(graph.inputs) + std::ssize(graphs_of(training.job()));
  for (const Variable& variable : graph.variables) {
    if (!variable.is_saved() || (has_base && belongs_in_base(variable))) continue;
    const int64_t arrays = 1 + std::ssize(variable.state_names());
    bytes = checked_add(bytes, checked_mul(arrays, byte_count(variable.shape, DType::f32)));
  }
  return bytes;
}

}  // namespace convoy
