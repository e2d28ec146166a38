#include "fit.h"

#include <algorithm>

#include "convoy/base/units.h"
#include "convoy/engine/cpu.h"

namespace convoy::cli {
namespace {

/// One way to run the job.
struct Variant {
  const Graph* graph = nullptr;
  TrainingData data;
  Arrangement arrangement;
  bool stages_exchange = false;
  std::optional<CpuOverhead> cpu;
};

std::optional<CpuOverhead> overhead_of(const Graph& graph, bool on_gpu) {
  if (on_gpu) return std::nullopt;
  std::vector<convoy::Command> commands;
  for (const Program* program : graph.programs()) {
    std::ranges::move(measure_commands(*program, cpu_model()), std::back_inserter(commands));
  }
  return cpu_overhead(commands);
}

Footprint footprint_for(const Variant& variant) {
  return footprint_of(*variant.graph, variant.data,
                      {variant.arrangement.ranks, variant.arrangement.threads, variant.cpu,
                       variant.stages_exchange});
}

std::string excess_over(int64_t needed, const MemoryLimit& limit) {
  return cat(format_bytes(needed - limit.bytes), " more than the ", format_bytes(limit.bytes),
             " that ", limit.source);
}

bool exceeds(int64_t needed, const MemoryLimit& limit) {
  return limit.bytes > 0 && needed > limit.bytes;
}

bool is_short_of_data_memory(const Footprint& footprint) {
  return footprint.data.least_bytes > footprint.data.allowed_bytes;
}

/// As a flag's value that is no smaller.
std::string whole_mib(int64_t bytes) {
  return cat(ceil_div(bytes, 1 << 20), "MiB");
}

class FitCheck {
 public:
  FitCheck(const Workload& workload, const Arrangement& arrangement, MemoryLimits limits)
      : workload_(workload),
        limits_(std::move(limits)),
        given_{&workload.graph(), workload.data(), arrangement,
               workload.job().resources.transport == "mpi",
               overhead_of(workload.graph(), arrangement.on_gpu)},
        fit_{footprint_for(given_)} {}

  Fit run() {
    fit_.shortages = shortages_of(fit_.footprint, given_.arrangement);
    if (fit_.fits()) return fit_;
    if (fit_.shortages.size() > 1 || !is_short_of_data_memory(fit_.footprint))
      name_largest_layers();
    offer_more_memory();
    const size_t before = fit_.advice.size();
    offer_smaller_cache();
    offer_fewer_threads();
    offer_more_ranks();
    offer_host_exchange();
    offer_smaller_micro_batch();
    offer_smaller_window();
    if (fit_.advice.size() == before) {
      fit_.advice.emplace_back("no single change of threads, ranks or micro_batch is enough");
    }
    return fit_;
  }

 private:
  Words shortages_of(const Footprint& footprint, const Arrangement& arrangement) const {
    Words found;
    const int64_t gpu = total_of(footprint.gpu);
    if (exceeds(gpu, limits_.gpu)) {
      found.push_back(cat("GPU memory: each rank needs ", format_bytes(gpu), ", ",
                          excess_over(gpu, limits_.gpu)));
    }
    const int64_t host = total_of(footprint.host);
    const int64_t node = checked_mul(host, arrangement.ranks_on_node);
    if (exceeds(node, limits_.node)) {
      found.push_back(cat("host RAM: a node with ", count_of(arrangement.ranks_on_node, "rank"),
                          " needs ", format_bytes(node), ", ", excess_over(node, limits_.node)));
    } else if (const int64_t mapped = host + footprint.unbacked_bytes;
               exceeds(mapped, limits_.process)) {
      found.push_back(cat("host RAM: with its threads' stacks a rank needs ", format_bytes(mapped),
                          ", ", excess_over(mapped, limits_.process)));
    }
    if (is_short_of_data_memory(footprint)) {
      found.push_back(cat("RAM for data: the shuffle window, prefetching and HDF5's buffers need ",
                          format_bytes(footprint.data.least_bytes), " a rank, but data_memory is ",
                          format_bytes(footprint.data.allowed_bytes)));
    }
    return found;
  }

  bool would_fit(const Variant& variant) const {
    return shortages_of(footprint_for(variant), variant.arrangement).empty();
  }

  void name_largest_layers() {
    constexpr int64_t most_named = 3;
    constexpr int64_t bytes_per_parameter = 16;  // with its gradient and the optimizer's state
    const auto weight = [&](const LayerInfo& layer) {
      return layer.output.bytes() * fit_.footprint.lanes + layer.parameters * bytes_per_parameter;
    };
    std::vector<LayerInfo> layers = workload_.graph().layers;
    std::stable_sort(layers.begin(), layers.end(),
                     [&](const LayerInfo& a, const LayerInfo& b) { return weight(a) > weight(b); });
    layers.resize(std::min(most_named, std::ssize(layers)));
    Words names;
    for (const LayerInfo& layer : layers) {
      names.push_back(cat('\'', layer.name, "' (", layer.type, ": ",
                          format_bytes(layer.output.bytes()), " of activations, ",
                          count_of(layer.parameters, "parameter"), ')'));
    }
    fit_.advice.push_back("the largest layers are " + join(names));
  }

  void offer_more_memory() {
    const Footprint& footprint = fit_.footprint;
    const Arrangement& arrangement = given_.arrangement;
    const int64_t host = total_of(footprint.host);
    if (exceeds(total_of(footprint.gpu), limits_.gpu)) {
      fit_.advice.push_back(cat("it fits a GPU with ", whole_mib(total_of(footprint.gpu))));
    }
    if (exceeds(host * arrangement.ranks_on_node, limits_.node) ||
        exceeds(host + footprint.unbacked_bytes, limits_.process)) {
      const Layout node{.ranks_per_node = arrangement.ranks_on_node};
      const int64_t enough = memory_to_request(node, host + footprint.unbacked_bytes);
      fit_.advice.push_back(cat("it fits with --memory ", whole_mib(enough),
                                ", which also covers the launcher and thread stacks"));
    }
    if (is_short_of_data_memory(footprint)) {
      fit_.advice.push_back("the data fits with --data-memory " +
                            whole_mib(footprint.data.least_bytes));
    }
  }

  /// Each try halves the cache.
  void offer_smaller_cache() {
    const DataBudget& budget = fit_.footprint.data;
    Variant variant = given_;
    for (int64_t cache = budget.cache_bytes; cache > 0;) {
      cache /= 2;
      variant.data.memory = round_up(budget.least_bytes + cache, 1 << 20);
      if (!would_fit(variant)) continue;
      return fit_.advice.push_back("it fits with --data-memory " + whole_mib(variant.data.memory));
    }
  }

  void offer_fewer_threads() {
    Variant variant = given_;
    int& threads = variant.arrangement.threads;
    while (!variant.arrangement.on_gpu && (threads /= 2) >= 1) {
      if (would_fit(variant)) return fit_.advice.push_back(cat("it fits with --threads ", threads));
    }
  }

  /// First the same ranks on more nodes. Then more ranks, which share the data and optimizer state.
  void offer_more_ranks() {
    Variant variant = given_;
    Arrangement& spread = variant.arrangement;
    while (spread.ranks_on_node > 1 || spread.ranks <= variant.graph->slots / 2) {
      if (spread.ranks_on_node == 1) spread.ranks *= 2;
      if (spread.ranks_on_node > 1) --spread.ranks_on_node;
      if (spread.ranks % spread.ranks_on_node != 0 || !would_fit(variant)) continue;
      return fit_.advice.push_back(cat("it fits with --ranks ", spread.ranks, " --nodes ",
                                       spread.ranks / spread.ranks_on_node));
    }
  }

  void offer_host_exchange() {
    Variant variant = given_;
    variant.stages_exchange = true;
    if (would_fit(variant))
      fit_.advice.emplace_back("it fits with --transport mpi, which is slower");
  }

  /// Each try is at most half the last.
  void offer_smaller_micro_batch() {
    const TrainSpec& train = workload_.job().train;
    for (int64_t size = train.micro_batch / 2; size >= 1; size /= 2) {
      while (train.batch % size != 0) --size;
      Graph graph;
      try {
        graph = workload_.graph_with(size);
      } catch (const InputError&) {  // Batch norm cannot go so low.
        return;
      }
      Variant variant = given_;
      variant.graph = &graph;
      variant.data.order.micro_batch = size;
      variant.data.order.slots = graph.slots;
      variant.cpu = overhead_of(graph, variant.arrangement.on_gpu);
      if (!would_fit(variant)) continue;
      return fit_.advice.push_back(
          cat("it fits with --set train.micro_batch=", size, ", which changes the result"));
    }
  }

  void offer_smaller_window() {
    constexpr int64_t mib = 1 << 20;
    Variant variant = given_;
    for (int64_t size = variant.data.order.window_bytes / mib / 2; size >= 1; size /= 2) {
      variant.data.order.window_bytes = size * mib;
      if (!would_fit(variant)) continue;
      return fit_.advice.push_back(cat("it fits with --set data.shuffle_window=", size,
                                       "MiB, which changes the samples' order"));
    }
  }

  const Workload& workload_;
  MemoryLimits limits_;
  Variant given_;
  Fit fit_;
};

}  // namespace

void Fit::require() const {
  if (fits()) return;
  std::string message = "the job does not fit in " + join(shortages, "; nor in ");
  for (const std::string& line : advice) message += "\n  " + line;
  throw Error(message, ExitStatus::does_not_fit);
}

Fit check_fit(const Workload& workload, const Arrangement& arrangement, MemoryLimits limits) {
  const ResourceSpec& resources = workload.job().resources;
  limits.node.tighten(resources.memory, "--memory allows");
  limits.gpu.tighten(resources.gpu_memory, "--gpu-memory allows");
  return FitCheck(workload, arrangement, std::move(limits)).run();
}

std::string idle_ranks_message(const Graph& graph, int ranks) {
  return cat(ranks - graph.slots, " of the ", ranks, " ranks have no gradients to compute, since a",
             " batch has only ", count_of(graph.slots, "slot"),
             "; use fewer ranks or a smaller micro_batch");
}

}  // namespace convoy::cli
