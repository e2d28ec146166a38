#include "convoy/cluster/cards.h"
#include "convoy/fit/forecast.h"

namespace convoy {
namespace {

/// An estimate below this factor is within its own error.
constexpr double least_telling_cost = 1.2;

/// The cards that sites offer today mostly have bf16, so an unknown one is taken to.
int assumed_architecture(const GpuTarget& gpu) {
  return gpu.architecture > 0 ? gpu.architecture : least_bf16_architecture;
}

DType best_storage(const GpuTarget& gpu) {
  const int architecture = assumed_architecture(gpu);
  if (architecture >= least_bf16_architecture) return DType::bf16;
  return architecture >= least_tensor_core_architecture ? DType::f16 : DType::f32;
}

std::string reason_for_precision(const GpuTarget& gpu) {
  if (gpu.architecture == 0) {
    return "For tensor cores. The card is not known: a V100 or a T4 needs \"fp16\".";
  }
  const std::string card = fmt::format("{} (sm_{})", gpu.name, gpu.architecture);
  if (best_storage(gpu) == DType::f32) return fmt::format("There are no tensor cores on {}.", card);
  return fmt::format("For the tensor cores of {}{}", card,
                     best_storage(gpu) == DType::f16 ? ", which has no bf16." : ".");
}

Graph graph_in(const TrainingJob& training, DType storage, int64_t micro_batch) {
  return training.graph_with([&](JobSpec& job) {
    job.train.storage = storage;
    job.train.micro_batch = micro_batch;
  });
}

/// Without the savings that cost time. A card of unknown size is taken to have room.
bool has_room_for(const Graph& graph, const TrainingJob& training, const GpuTarget& gpu,
                  int ranks) {
  if (gpu.memory == 0) return true;
  FitProblem problem(training, {.on_gpu = true, .ranks = ranks}, {});
  problem.use_graph(graph);
  return total_of(problem.with({}).footprint.gpu) <= gpu.memory;
}

/// A run cannot change its micro-batch later, so a job that names no ranks leaves work for all the
/// GPUs of a node.
int gpus_to_serve(const ResourceSpec& asked, const GpuTarget& gpu) {
  return asked.ranks > 0 ? asked.ranks : std::max(asked.nodes, 1) * std::max(gpu.per_node, 1);
}

/// The largest that divides the batch, gives each GPU a slot and fits the card. It is never less
/// than the job's own.
int64_t largest_micro_batch(const TrainingJob& training, DType storage, const GpuTarget& gpu) {
  const JobSpec& job = training.job();
  const int gpus = gpus_to_serve(job.resources, gpu);
  const int64_t batch = job.train.batch;
  for (int64_t slots = gpus; slots < job.train.slots(); ++slots) {
    if (batch % slots == 0 && batch / slots < job.micro_batches().end &&
        has_room_for(graph_in(training, storage, batch / slots), training, gpu, gpus)) {
      return batch / slots;
    }
  }
  return job.train.micro_batch;
}

std::string reason_for_micro_batch(int64_t slots, const GpuTarget& gpu) {
  return fmt::format(
      "Large ones keep a GPU busy{}. This gives work to at most {}; lower micro_batch to use more.",
      gpu.memory > 0 ? ", as far as its memory allows" : "", count_of(slots, "GPU"));
}

/// Arithmetic at half of the card's peak, memory at three quarters, and a few microseconds in which
/// each command starts and drains. Lanes hide those from each other.
double estimated_step_seconds(const Graph& graph, DType storage, bool tf32, const CardPeaks& card,
                              int ranks) {
  constexpr double command_seconds = 4e-6;
  double peak = tf32 ? card.half_flops / 2 : card.fp32_flops;
  if (is_half(storage)) peak = card.half_flops;
  const double bandwidth = 0.75 * card.bandwidth;
  const Work work = work_of(graph);
  const int64_t slots = ceil_div(work.slots, ranks);
  const auto lanes = static_cast<double>(std::min<int64_t>(gpu_lanes(work), slots));
  const double slot = work.train.flops / (0.5 * peak) + work.train.bytes / bandwidth +
                      work.train.commands * command_seconds / lanes;
  return static_cast<double>(slots) * slot + work.update_bytes / ranks / bandwidth;
}

}  // namespace

const char* precision_name(DType storage, bool tf32) {
  if (is_half(storage)) return storage == DType::bf16 ? "bf16" : "fp16";
  return tf32 ? "tf32" : "fp32";
}

bool fits_without_savings(const TrainingJob& training, const GpuTarget& gpu) {
  const int64_t micro_batch = training.job().train.micro_batch;
  return has_room_for(graph_in(training, best_storage(gpu), micro_batch), training, gpu, 1);
}

std::vector<GpuSetting> settings_for_gpu(const TrainingJob& training, const GpuTarget& gpu) {
  const JobSpec& job = training.job();
  const DType storage = best_storage(gpu);
  const int64_t micro_batch = largest_micro_batch(training, storage, gpu);
  return {{"micro_batch", micro_batch, reason_for_micro_batch(job.train.batch / micro_batch, gpu)},
          {"precision", precision_name(storage), reason_for_precision(gpu)}};
}

std::vector<std::string> costs_of_settings(const TrainingJob& training, const GpuTarget& gpu,
                                           int ranks) {
  const std::optional<CardPeaks> card = peaks_of(assumed_architecture(gpu));
  if (!card) return {};
  const TrainSpec& train = training.job().train;
  const double given =
      estimated_step_seconds(training.graph(), train.storage, train.tf32, *card, ranks);
  std::vector<std::string> lines;
  const auto compare = [&](DType storage, int64_t micro_batch, const std::string& fault,
                           const std::string& setting) {
    const double cost = given / estimated_step_seconds(graph_in(training, storage, micro_batch),
                                                       storage, train.tf32, *card, ranks);
    if (cost < least_telling_cost) return;
    lines.push_back(
        fmt::format("{}: by a rough estimate for {}, a step takes up to {:.1f} times as long as "
                    "with --set train.{}, which changes the result",
                    fault, card->name, cost, setting));
  };
  if (!is_half(train.storage)) {
    compare(best_storage(gpu), train.micro_batch,
            train.tf32 ? "tf32 moves twice the bytes, at half the tensor cores' rate"
                       : "fp32 leaves the tensor cores idle",
            fmt::format("precision={}", precision_name(best_storage(gpu))));
  }
  if (const int64_t size = largest_micro_batch(training, train.storage, gpu);
      size > train.micro_batch) {
    compare(train.storage, size,
            fmt::format("micro-batches of {} are small for a GPU", train.micro_batch),
            fmt::format("micro_batch={}", size));
  }
  return lines;
}

}  // namespace convoy
