#include <algorithm>

#include "convoy/base/units.h"
#include "convoy/cluster/cards.h"
#include "convoy/fit/fit.h"
#include "convoy/model/model.h"

namespace convoy {
namespace {

/// Rounds up to a size that a flag takes.
std::string whole_mib(int64_t bytes) {
  return fmt::format("{}MiB", ceil_div(bytes, 1 << 20));
}

bool would_fit(const FitProblem& problem) {
  return problem.fits(min_memory(problem).footprint);
}

/// The largest divisor of `whole` that is at most half of `size`, or 0.
int64_t next_divisor(int64_t whole, int64_t size) {
  for (size /= 2; size > 0 && whole % size != 0;) --size;
  return size;
}

/// One setting that changes the result.
struct Change {
  std::string setting;
  std::function<void(JobSpec&)> apply;
  std::string drawback;
};

class Adviser {
 public:
  Adviser(const FitProblem& given, const Footprint& min_memory)
      : training_(*given.training),
        given_(given),
        footprint_(min_memory),
        excess_(given.excess(min_memory)) {}

  std::vector<std::string> run(int gpu_architecture) {
    const bool model_is_too_large = excess_.gpu > 0 || excess_.host() > 0;
    if (model_is_too_large) {
      name_largest_layers();
      advise_pooling();
    }
    offer_more_memory();
    offer_smaller_cache();
    offer_fewer_threads();
    offer_more_ranks();
    offer_host_exchange();
    offer_smaller_micro_batch();
    if (model_is_too_large) {
      offer_mixed_precision(gpu_architecture);
      offer_smaller_batch();
      offer_tiles();
    }
    offer_smaller_window();
    if (!has_offer_) {
      advice_.emplace_back("no single change of threads, ranks, batch or precision is enough");
    }
    return advice_;
  }

 private:
  void offer(const std::string& text) {
    advice_.push_back(fmt::format("it fits with {}", text));
    has_offer_ = true;
  }

  /// Counts each parameter's gradient and optimizer state too.
  int64_t bytes_of(const LayerInfo& layer) const {
    constexpr int64_t bytes_per_parameter = 16;
    return checked_add(checked_mul(layer.activation_bytes, footprint_.lanes),
                       checked_mul(layer.parameters, bytes_per_parameter));
  }

  void name_largest_layers() {
    constexpr int64_t most_named = 3;
    std::vector<LayerInfo> layers = given_.graph->layers;
    std::ranges::stable_sort(layers, std::greater(),
                             [&](const LayerInfo& layer) { return bytes_of(layer); });
    layers.resize(std::min(most_named, std::ssize(layers)));
    const auto names = transformed(layers, [](const LayerInfo& layer) {
      return fmt::format("'{}' ({}: {} of activations, {})", layer.name, layer.type,
                         format_bytes(layer.activation_bytes),
                         count_of(layer.parameters, "parameter"));
    });
    advice_.push_back(fmt::format("the largest layers are {}", join(names)));
  }

  /// For a dense layer that is a large part of the job because it reads a flattened image.
  void advise_pooling() {
    for (const auto& [image, dense] : flattened_images(*given_.graph)) {
      if (bytes_of(*dense) < short_bytes(footprint_) / 4) continue;
      const int64_t inputs = image.elements() / image.shape[0];
      const int64_t bytes = byte_count({dense->output.columns(), inputs}, DType::f32);
      const int64_t pooled = byte_count({dense->output.columns(), image.columns()}, DType::f32);
      advice_.push_back(
          fmt::format("layer '{}' (dense) has {} bytes ({}) of weights, since it reads {} values "
                      "from a flatten; pool first: after global_avg_pool they take {}, and their "
                      "gradients and optimizer state shrink alike",
                      dense->name, bytes, format_bytes(bytes), inputs, format_bytes(pooled)));
    }
  }

  void offer_more_memory() {
    const Footprint plain = given_.with({}).footprint;
    const auto gpu = [](const Footprint& footprint) { return whole_mib(total_of(footprint.gpu)); };
    const auto ram = [&](const Footprint& footprint) {
      return whole_mib(memory_to_request({.ranks_per_node = given_.layout.ranks_on_node},
                                         total_of(footprint.host) + footprint.unbacked_bytes));
    };
    const auto at_full_speed = [&](const auto& size) {
      return size(plain) != size(footprint_)
                 ? fmt::format(", and at full speed with {}", size(plain))
                 : "";
    };
    if (excess_.gpu > 0 && excess_.host() > 0) {
      advice_.push_back(fmt::format("it fits a GPU with {} together with --memory {}",
                                    gpu(footprint_), ram(footprint_)));
    } else if (excess_.gpu > 0) {
      advice_.push_back(
          fmt::format("it fits a GPU with {}{}", gpu(footprint_), at_full_speed(gpu)));
    } else if (excess_.host() > 0) {
      advice_.push_back(fmt::format(
          "it fits with --memory {}, which also covers the launcher and thread stacks{}",
          ram(footprint_), at_full_speed(ram)));
    }
    if (excess_.data > 0) {
      advice_.push_back(fmt::format("the data fits with --data-memory {}",
                                    whole_mib(footprint_.data.least_bytes)));
    }
  }

  /// Each try halves the cache.
  void offer_smaller_cache() {
    const DataBudget& budget = footprint_.data;
    FitProblem problem = given_;
    for (int64_t cache = excess_.host() > 0 ? budget.cache_bytes : 0; cache > 0;) {
      cache = cache > (1 << 20) ? cache / 2 : 0;
      problem.data.memory = round_up(budget.least_bytes + cache, 1 << 20);
      if (would_fit(problem))
        return offer(fmt::format("--data-memory {}", whole_mib(problem.data.memory)));
    }
  }

  void offer_fewer_threads() {
    FitProblem problem = given_;
    int& threads = problem.layout.threads;
    while (!problem.layout.on_gpu && (threads /= 2) >= 1) {
      if (would_fit(problem)) return offer(fmt::format("--threads {}", threads));
    }
  }

  /// Where RAM is short, first the same ranks on more nodes. Then more ranks, which share the data
  /// and optimizer state.
  void offer_more_ranks() {
    FitProblem problem = given_;
    RankLayout& spread = problem.layout;
    while (true) {
      if (spread.ranks_on_node > 1 && excess_.host() > 0) {
        --spread.ranks_on_node;
      } else if ((spread.ranks *= 2) > problem.graph->slots) {
        return;
      }
      const int most_nodes = given_.limits.most_nodes;
      if (most_nodes > 0 && spread.ranks / spread.ranks_on_node > most_nodes) return;
      if (spread.ranks % spread.ranks_on_node != 0 || !would_fit(problem)) continue;
      return offer(
          fmt::format("--ranks {} --nodes {}", spread.ranks, spread.ranks / spread.ranks_on_node));
    }
  }

  void offer_host_exchange() {
    if (!given_.layout.on_gpu || given_.layout.ranks == 1) return;
    FitProblem problem = given_;
    problem.stages_exchange = true;
    if (would_fit(problem)) offer("--transport mpi, which is slower");
  }

  /// What the footprint takes of the memory that is short.
  int64_t short_bytes(const Footprint& footprint) const {
    return total_of(excess_.gpu > 0 ? footprint.gpu : footprint.host);
  }

  /// Offers the first change that is enough, or else says what the best saves, unless it is little.
  void offer_first(const std::vector<Change>& changes) {
    std::string best;
    int64_t most_saved = short_bytes(footprint_) / 20;
    for (const Change& change : changes) {
      Graph graph;
      try {
        graph = training_.graph_with(change.apply);
      } catch (const InputError&) {  // Batch norm cannot go so low, say.
        continue;
      }
      FitProblem problem = given_;
      problem.use_graph(graph);
      const Footprint footprint = min_memory(problem).footprint;
      const int64_t saved = short_bytes(footprint_) - short_bytes(footprint);
      if (problem.fits(footprint)) {
        return offer(fmt::format("--set {}, which saves {} and changes the result{}",
                                 change.setting, format_bytes(saved), change.drawback));
      }
      if (saved <= most_saved) continue;
      most_saved = saved;
      best = change.setting;
    }
    if (best.empty()) return;
    advice_.push_back(fmt::format("--set {} would save {}, which alone is not enough", best,
                                  format_bytes(most_saved)));
  }

  void offer_smaller_micro_batch() {
    const TrainSpec& train = training_.job().train;
    std::vector<Change> changes;
    for (int64_t size = train.micro_batch; (size = next_divisor(train.batch, size)) > 0;) {
      changes.push_back({fmt::format("train.micro_batch={}", size),
                         [size](JobSpec& job) { job.train.micro_batch = size; }});
      if (size < least_batch_norm_samples && training_.job().trains_batch_norm()) {
        changes.back().drawback =
            "; batch norm learns badly from so few samples, unlike group_norm";
      }
    }
    offer_first(changes);
  }

  void offer_mixed_precision(int gpu_architecture) {
    if (is_half(training_.job().train.storage)) return;
    const bool has_bf16 = gpu_architecture == 0 || gpu_architecture >= least_bf16_architecture;
    offer_first({{fmt::format("train.precision={}", has_bf16 ? "bf16" : "fp16"),
                  [=](JobSpec& job) { job.train.storage = has_bf16 ? DType::bf16 : DType::f16; }}});
  }

  /// With fewer micro-batches in a batch, a rank holds fewer sums of gradients.
  void offer_smaller_batch() {
    const TrainSpec& train = training_.job().train;
    std::vector<Change> changes;
    for (int64_t slots = train.slots() / 2; slots >= given_.layout.ranks; slots /= 2) {
      const int64_t batch = slots * train.micro_batch;
      changes.push_back(
          {fmt::format("train.batch={} --set train.micro_batch={}", batch, train.micro_batch),
           [batch](JobSpec& job) { job.train.batch = batch; }});
    }
    offer_first(changes);
  }

  void offer_tiles() {
    const NetworkSpec& network = training_.job().networks.front();
    if (!has_tileable_head(network)) return;
    const int64_t units = given_.graph->layers.back().output.columns();
    std::vector<Change> changes;
    for (const int64_t tile : {65536, 8192, 1024, 64}) {
      if (tile >= units || tile < units / 1024) continue;
      changes.push_back(
          {fmt::format("networks.{}.{}.tile={}", network.name, network.layers.back().name, tile),
           [tile](JobSpec& job) { job.networks.front().layers.back().table.set("tile", tile); }});
    }
    offer_first(changes);
  }

  void offer_smaller_window() {
    constexpr int64_t mib = 1 << 20;
    if (excess_.gpu > 0) return;
    FitProblem problem = given_;
    for (int64_t size = problem.data.order.window_bytes / mib / 2; size >= 1; size /= 2) {
      problem.data.order.window_bytes = size * mib;
      const bool is_smaller =
          budget_for(problem.data, problem.layout.ranks).least_bytes < footprint_.data.least_bytes;
      if (!is_smaller || !would_fit(problem)) continue;
      return offer(
          fmt::format("--set data.shuffle_window={}MiB, which changes the samples' order", size));
    }
  }

  const TrainingJob& training_;
  const FitProblem& given_;
  const Footprint& footprint_;
  Excess excess_;
  std::vector<std::string> advice_;
  bool has_offer_ = false;
};

}  // namespace

std::vector<std::string> advise(const FitProblem& given, const Footprint& min_memory,
                                int gpu_architecture) {
  return Adviser(given, min_memory).run(gpu_architecture);
}

}  // namespace convoy
