#include "convoy/fit/fit.h"

#include <algorithm>

#include "convoy/base/units.h"

namespace convoy {
namespace {

std::string excess_over(int64_t needed, const MemoryLimit& limit) {
  return fmt::format("{} more than the {} that {}", format_bytes(needed - limit.bytes),
                     format_bytes(limit.bytes), limit.source);
}

std::vector<std::string> shortages_of(const FitProblem& problem, const Footprint& footprint) {
  const Excess excess = problem.excess(footprint);
  const MemoryLimits& limits = problem.limits;
  const int64_t gpu = total_of(footprint.gpu);
  const int64_t host = total_of(footprint.host);
  std::vector<std::string> found;
  if (excess.gpu > 0) {
    found.push_back(fmt::format("GPU memory: each rank needs {}, {}", format_bytes(gpu),
                                excess_over(gpu, limits.gpu)));
  }
  if (excess.node > 0) {
    const int ranks = problem.layout.ranks_on_node;
    found.push_back(fmt::format("host RAM: a node with {} needs {}, {}", count_of(ranks, "rank"),
                                format_bytes(host * ranks),
                                excess_over(host * ranks, limits.node)));
  } else if (excess.process > 0) {
    const int64_t mapped = host + footprint.unbacked_bytes;
    found.push_back(fmt::format("host RAM: with its threads' stacks a rank needs {}, {}",
                                format_bytes(mapped), excess_over(mapped, limits.process)));
  }
  if (excess.data > 0) {
    found.push_back(fmt::format(
        "RAM for data: the shuffle window, prefetching and HDF5's buffers need {} a rank, but "
        "data_memory is {}",
        format_bytes(footprint.data.least_bytes), format_bytes(footprint.data.allowed_bytes)));
  }
  return found;
}

/// Only a sum that overflows is bad input by now.
FitResult choose(const FitProblem& problem) {
  try {
    return fastest_fitting(problem);
  } catch (const InputError& error) {
    const auto size = [](const LayerInfo& layer) {
      return std::max(layer.parameters, layer.output.elements());
    };
    const LayerInfo largest = std::ranges::max(problem.graph->layers, {}, size);
    throw InputError("layer '{}' ({}) is the largest, and in all {}", largest.name, largest.type,
                     error.what());
  }
}

}  // namespace

void Fit::require() const {
  if (fits()) return;
  std::string message = fmt::format("the job does not fit in {}", join(shortages, "; nor in "));
  for (const std::string& line : advice) message += "\n  " + line;
  throw Error(message, ExitStatus::does_not_fit);
}

Fit check_fit(const TrainingJob& training, const RankLayout& layout, MemoryLimits limits,
              const Rates& rates, int gpu_architecture) {
  const ResourceSpec& resources = training.job().resources;
  limits.node.tighten(resources.memory, "--memory allows");
  if (resources.memory > 0) {
    limits.granted = resources.memory;
    limits.is_grant_still_to_ask = false;
  }
  limits.gpu.tighten(resources.gpu_memory / layout.ranks_on_gpu, "--gpu-memory allows");
  const FitProblem problem(training, layout, std::move(limits));
  const FitResult choice = choose(problem);
  Fit fit{choice, steps_of(problem, choice.savings, rates),
          training.work(problem.fitted(choice.savings).work, choice.savings),
          shortages_of(problem, choice.footprint)};
  if (!fit.fits()) {
    fit.advice = advise(problem, choice.footprint, gpu_architecture);
    return fit;
  }
  fit.spare_node_bytes = spare_node_bytes(problem, choice.footprint);
  if (choice.savings.data_memory == 0) fit.caching = choose_caching(problem, choice.footprint);
  if (fit.caching.data_memory > 0) {
    Savings larger = choice.savings;
    larger.data_memory = fit.caching.data_memory;
    fit.footprint = problem.with(larger).footprint;
  }
  return fit;
}

Tree parts_tree(const MemoryParts& parts) {
  Tree tree = Tree::table();
  for (const MemoryPart& part : parts) tree.set(part.name, part.bytes);
  return tree;
}

std::string small_micro_batch_warning(const JobSpec& job) {
  if (job.train.micro_batch >= least_batch_norm_samples || !job.trains_batch_norm()) return "";
  return fmt::format("batch norm sees only {} at a time; a micro_batch of {} or more learns better",
                     count_of(job.train.micro_batch, "sample"), least_batch_norm_samples);
}

std::string cropped_cases_warning(const TrainingJob& training) {
  constexpr int64_t large_case_bytes = 16 << 20;
  const DatasetInfo& info = training.data().train->info();
  const JobSpec& job = training.job();
  const Tree& crop = job.resolved.at("data").get("augment").get("crop");
  const bool has_positions = info.extra.shape.size() > 1;
  if (job.data.patch || !has_positions || info.row_bytes() < large_case_bytes) return "";
  const Shape sides(info.image_shape.begin(), info.image_shape.end() - 1);
  if (crop.is(Tree::Kind::null) || to_json(crop) == to_json(Tree::list_of(sides))) return "";
  return fmt::format(
      "a crop reads and holds each case whole, at {}; in a new run, replace it with patch = {{ "
      "size "
      "= {} }} under [data], which reads only the patches",
      format_bytes(info.row_bytes()), inline_toml(crop));
}

std::string idle_ranks_message(const Graph& graph, int ranks) {
  return fmt::format(
      "{} of the {} ranks have no gradients to compute, since a batch has only {} of {}; use fewer "
      "ranks, a larger batch or a smaller micro_batch",
      ranks - graph.slots, ranks, count_of(graph.slots, "micro-batch"), graph.micro_batch);
}

}  // namespace convoy
