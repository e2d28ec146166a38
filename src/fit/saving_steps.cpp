#include <algorithm>

#include "convoy/base/units.h"
#include "convoy/fit/fit.h"

namespace convoy {
namespace {

std::string name_host_variables(const Graph& graph, bool is_requested) {
  std::vector<std::string> names;
  for (const Variable& variable : graph.variables) {
    if (variable.is_on_host() && variable.residence.requested.has_value() == is_requested)
      names.push_back(variable.name);
  }
  return join_first(names, ", ", 3);
}

/// As it would run if nothing lay on the host, not even what the job puts there.
FittedGraph unplaced(const FitProblem& problem) {
  Graph graph = *problem.graph;
  if (problem.layout.on_gpu) keep_rounded_weights(graph);
  return {std::move(graph), problem.device()};
}

class StepList {
 public:
  StepList(const FitProblem& problem, const Rates& rates)
      : problem_(problem),
        rates_(rates),
        unplaced_(unplaced(problem)),
        footprint_(problem.footprint(unplaced_, {})),
        plain_seconds_(problem.step_seconds(unplaced_, {}, rates)),
        seconds_(plain_seconds_) {}

  std::vector<SavingStep> list(const Savings& all) {
    add_free("reuse", "buffer reuse and in-place ops",
             (footprint_.unshared_bytes - footprint_.activation_bytes) * footprint_.lanes);
    add_free("sharding",
             fmt::format("optimizer state sharded over {} ranks", problem_.layout.ranks),
             footprint_.others_state_bytes);
    add_host_variables("placement", true, " on the host, as the job asks");
    if (all.data_memory > 0) {
      savings_.data_memory = all.data_memory;
      add("cache", "a smaller cache of the data");
    }
    savings_.most_lanes = all.most_lanes;
    if (all.most_lanes > 0 && all.most_lanes < footprint_.lanes) {
      const std::string at_once =
          fmt::format("{} at a time", count_of(all.most_lanes, "micro-batch"));
      add("lanes", problem_.layout.on_gpu
                       ? fmt::format("{} in place of {}", at_once, footprint_.lanes)
                       : fmt::format("{} threads on {}", problem_.layout.threads, at_once));
    }
    savings_.rounds_each_use = all.rounds_each_use;
    if (all.rounds_each_use) add("rounding", "weights rounded for each use");
    savings_.skips_graphs = all.skips_graphs;
    if (all.skips_graphs) add("graphs", "no CUDA graphs");
    savings_.host_variables = all.host_variables;
    add_host_variables("host_weights", false, " kept on the host");
    savings_.most_sum_buffers = all.most_sum_buffers;
    if (all.most_sum_buffers > 0) {
      add("host_gradients", fmt::format("at most {} copies of the gradients on the GPU, and other "
                                        "partial sums on the host",
                                        all.most_sum_buffers));
    }
    if (all.state_bytes > 0) {
      savings_.state_bytes = all.state_bytes;
      const bool is_all = all.state_bytes >= footprint_.resident_state_bytes;
      add("host_state",
          fmt::format("{}optimizer state kept on the host", is_all ? "" : "part of the "));
    }
    add_recomputation(all.activation_bytes);
    return steps_;
  }

 private:
  const Graph& graph() const { return problem_.fitted(savings_).graph; }

  void add_free(const char* kind, const std::string& text, int64_t bytes) {
    if (bytes > 0) steps_.push_back({kind, text, bytes});
  }

  void add(const char* kind, const std::string& text) {
    const Footprint footprint = problem_.with(savings_).footprint;
    const double seconds = problem_.step_seconds(problem_.fitted(savings_), savings_, rates_);
    // A cache lies in RAM beside a GPU too.
    const int64_t bytes =
        footprint.data.optional_bytes() != footprint_.data.optional_bytes()
            ? footprint_.data.optional_bytes() - footprint.data.optional_bytes()
            : problem_.arena_memory(footprint_) - problem_.arena_memory(footprint);
    const double added = std::max(seconds - seconds_, 0.0);
    steps_.push_back({kind, text, bytes, added, added / plain_seconds_});
    footprint_ = footprint;
    seconds_ = seconds;
  }

  void add_host_variables(const char* kind, bool is_requested, const char* ending) {
    if (const std::string names = name_host_variables(graph(), is_requested); !names.empty()) {
      add(kind, names + ending);
    }
  }

  void add_recomputation(int64_t bytes) {
    const int64_t before = count_nodes(graph());
    savings_.activation_bytes = bytes;
    const int64_t added = count_nodes(graph()) - before;
    if (added > 0) add("recomputation", fmt::format("recomputation of {}", count_of(added, "op")));
  }

  const FitProblem& problem_;
  const Rates& rates_;
  Savings savings_;
  FittedGraph unplaced_;
  Footprint footprint_;
  double plain_seconds_;
  double seconds_;
  std::vector<SavingStep> steps_;
};

}  // namespace

std::string SavingStep::effect() const {
  const std::string gain = saved_bytes >= 0 ? fmt::format("saves {}", format_bytes(saved_bytes))
                                            : fmt::format("takes {}", format_bytes(-saved_bytes));
  if (seconds_per_step == 0) return fmt::format("{}, at no cost in time", gain);
  return fmt::format("{}, for {:.{}f}% more time ({:.1f} ms a step)", gain, 100 * share,
                     share < 0.1 ? 1 : 0, 1e3 * seconds_per_step);
}

std::vector<SavingStep> steps_of(const FitProblem& problem, const Savings& savings,
                                 const Rates& rates) {
  return StepList(problem, rates).list(savings);
}

}  // namespace convoy
