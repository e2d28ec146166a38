#include "convoy/fit/fit_search.h"

#include <algorithm>

#include "convoy/plan/rewrites.h"

namespace convoy {
namespace {

int64_t excess_of(int64_t needed, const MemoryLimit& limit) {
  return limit.bytes > 0 ? std::max<int64_t>(needed - limit.bytes, 0) : 0;
}

/// The savings that come in whole steps. Later ones save more. The others adapt to what these
/// leave.
std::vector<Savings> bases_for(const FitProblem& problem) {
  std::vector<Savings> bases{{}};
  // A saving that adds small launches would otherwise earn a GPU a second lane, and take memory.
  const auto add_step = [&]() -> Savings& {
    Savings& step = bases.emplace_back(Savings(bases.back()));
    step.most_lanes = 1;
    return step;
  };
  const Footprint plain = problem.with({}).footprint;
  for (int64_t lanes = plain.lanes; lanes > 1;) {
    lanes = ceil_div(lanes, 2);
    add_step().most_lanes = static_cast<int>(lanes);
  }
  if (!problem.layout.on_gpu) return bases;
  if (plain.rounded_bytes > 0) add_step().rounds_each_use = true;
  if (plain.graph_bytes > 0) add_step().skips_graphs = true;
  const int64_t movable = std::ssize(find_movable(*problem.graph));
  for (int64_t count = 0; count < movable;) {
    count = std::min(std::max(count + 1, count * 3 / 2), movable);
    add_step().host_variables = count;
  }
  return bases;
}

/// The limits on a GPU's buffers of sums that may save memory, from the mildest down to two.
std::vector<int> sum_buffer_limits(const FitProblem& problem) {
  const int ranks = problem.layout.ranks;
  const int64_t slots = problem.graph->slots;
  if (!problem.layout.on_gpu || slots <= ranks) return {};
  const int needed =
      buffers_needed(share_of({0, slots}, ranks, rank_with_most_buffers(ranks, slots)), slots);
  // Ranks that swap subtrees gain from any limit, since they then swap them in pieces.
  std::vector<int> limits;
  for (int most = needed - (ranks_hold_equal_subtrees(ranks, slots) ? 1 : 0); most >= 2; --most) {
    limits.push_back(most);
  }
  return limits;
}

/// By as much as RAM is short. A data_memory that the job gives is left alone.
FitResult with_smaller_cache(const FitProblem& problem, FitResult choice) {
  const DataBudget& budget = choice.footprint.data;
  const int64_t excess = problem.excess(choice.footprint).host();
  if (excess == 0 || budget.optional_bytes() == 0 || problem.data.memory > 0) return choice;
  choice.savings.data_memory =
      budget.least_bytes + std::max<int64_t>(budget.optional_bytes() - excess, 0);
  return problem.with(choice.savings);
}

/// Frees `bytes` of GPU memory, or as many as the state and the room in RAM allow.
FitResult with_streamed_state(const FitProblem& problem, const FitResult& start, int64_t bytes) {
  const int64_t all = start.footprint.resident_state_bytes;
  if (!problem.layout.on_gpu || bytes == 0 || all == 0) return start;
  Savings savings = start.savings;
  savings.state_bytes = std::min(bytes, all);
  FitResult choice = problem.with(savings);
  const int64_t windows =
      total_of(choice.footprint.gpu) - (total_of(start.footprint.gpu) - savings.state_bytes);
  if (windows > 0 && savings.state_bytes < all) {
    // The windows grow too, by a sixteenth of this at most, and by whole chunks.
    savings.state_bytes = std::min(savings.state_bytes + windows + windows / 8 + (128 << 10), all);
    choice = problem.with(savings);
  }
  choice = with_smaller_cache(problem, choice);
  const int64_t excess = problem.excess(choice.footprint).host();
  if (excess == 0) return choice;
  choice.savings.state_bytes -= excess + (64 << 10);
  return choice.savings.state_bytes > 0 ? problem.with(choice.savings) : start;
}

/// Spills as many of a GPU's partial sums as RAM has room for.
FitResult with_spilled_sums(const FitProblem& problem, const FitResult& start) {
  FitResult best = start;
  Savings savings = start.savings;
  for (const int most : sum_buffer_limits(problem)) {
    savings.most_sum_buffers = most;
    const FitResult choice = with_smaller_cache(problem, problem.with(savings));
    if (problem.excess(choice.footprint).host() > 0) break;
    if (total_of(choice.footprint.gpu) < total_of(best.footprint.gpu)) best = choice;
  }
  return best;
}

FitResult with_recomputation(const FitProblem& problem, FitResult choice) {
  // The new nodes take a little RAM of their own, so one try may not do.
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Footprint& footprint = choice.footprint;
    const Excess excess = problem.excess(footprint);
    const int64_t bytes = problem.layout.on_gpu ? excess.gpu : excess.host();
    if (bytes == 0 || choice.savings.activation_bytes == 1) break;
    choice.savings.activation_bytes =
        std::max<int64_t>(footprint.activation_bytes - ceil_div(bytes, footprint.lanes), 1);
    choice = problem.with(choice.savings);
  }
  return choice;
}

/// Savings fill a limit to the byte, so they leave the launcher some room: never much of the limit,
/// nor more than half of what can be spared at all.
FitProblem with_room_for_launcher(const FitProblem& problem, const Footprint& lean) {
  FitProblem roomy = problem;
  int64_t& limit = roomy.limits.node.bytes;
  if (limit == 0) return roomy;
  const Layout node{.ranks_per_node = problem.layout.ranks_on_node};
  const int64_t spare = limit - node.ranks_per_node * total_of(lean.host);
  limit -= std::min({memory_to_request(node, lean.unbacked_bytes), limit / 16, spare / 2});
  return roomy;
}

FitResult search_min_memory(const FitProblem& problem) {
  std::vector<Savings> bases = bases_for(problem);
  const auto smaller = [&](const FitResult& a, const FitResult& b) {
    return problem.arena_memory(b.footprint) < problem.arena_memory(a.footprint) ? b : a;
  };
  for (;; bases.pop_back()) {
    const FitResult kept = with_smaller_cache(problem, problem.with(bases.back()));
    const bool takes_ram = bases.back().host_variables > 0;
    if (takes_ram && problem.excess(kept.footprint).host() > 0) continue;
    Savings savings = kept.savings;
    savings.activation_bytes = 1;
    const FitResult choice = with_spilled_sums(
        problem, smaller(kept, with_smaller_cache(problem, problem.with(savings))));
    return smaller(choice,
                   with_streamed_state(problem, choice, choice.footprint.resident_state_bytes));
  }
}

/// Completes a base in several ways, not all of which need fit.
std::vector<FitResult> completions_of(const FitProblem& problem, const Savings& base) {
  const FitResult start = problem.with(base);
  const FitResult trimmed = with_smaller_cache(problem, start);
  // A GPU gives up its lanes before anything else.
  if (problem.layout.on_gpu && start.footprint.lanes > 1) return {trimmed};
  const int64_t excess = problem.excess(trimmed.footprint).gpu;
  if (excess > start.footprint.activation_bytes + start.footprint.resident_state_bytes) return {};
  const FitResult recomputed = with_recomputation(problem, trimmed);
  std::vector<FitResult> choices{
      with_streamed_state(problem, recomputed, problem.excess(recomputed.footprint).gpu)};
  if (trimmed.savings.data_memory > 0) choices.push_back(with_recomputation(problem, start));
  for (const int64_t bytes : {excess / 2, excess}) {
    if (bytes == 0) continue;
    choices.push_back(with_recomputation(problem, with_streamed_state(problem, trimmed, bytes)));
  }
  return choices;
}

/// Among those that are faster than `best`.
FitResult search_fastest_fitting(const FitProblem& problem, FitResult best) {
  // The usual rates and not the site's, so that a run chooses as its plan did.
  const auto seconds_of = [&](const Savings& savings) {
    return problem.step_seconds(problem.fitted(savings), savings, {});
  };
  const auto try_base = [&](const Savings& base) {
    if (seconds_of(base) > seconds_of(best.savings)) return false;
    for (const FitResult& choice : completions_of(problem, base)) {
      if (problem.fits(choice.footprint) &&
          seconds_of(choice.savings) <= seconds_of(best.savings)) {
        best = choice;
      }
    }
    return true;
  };
  for (Savings base : bases_for(problem)) {
    if (!try_base(base)) break;
    if (problem.with(base).footprint.lanes > 1) continue;
    for (const int most : sum_buffer_limits(problem)) {
      base.most_sum_buffers = most;
      if (!try_base(base)) break;
    }
  }
  return best;
}

/// Searches on one rank, which is quick. If another rank then proves too large, it searches
/// again under limits that are lower by the difference.
template <class Search>
FitResult for_all_ranks(const FitProblem& problem, Search search) {
  FitProblem first = problem;
  first.is_one_ranks = true;
  for (int attempt = 0;; ++attempt) {
    const Savings savings = search(first).savings;
    const Footprint own = first.with(savings).footprint;
    FitResult all = problem.with(savings);
    const int64_t gpu = total_of(all.footprint.gpu) - total_of(own.gpu);
    const int64_t host = total_of(all.footprint.host) - total_of(own.host);
    if (problem.fits(all.footprint) || gpu + host == 0 || attempt == 2) return all;
    const auto lowered = [](MemoryLimit limit, int64_t bytes) {
      if (limit.bytes > 0) limit.bytes = std::max<int64_t>(limit.bytes - bytes, 1);
      return limit;
    };
    first.limits = {lowered(problem.limits.node, host * problem.layout.ranks_on_node),
                    lowered(problem.limits.process, host), lowered(problem.limits.gpu, gpu)};
  }
}

}  // namespace

FitProblem::FitProblem(const TrainingJob& job, const RankLayout& where, MemoryLimits memory_limits)
    : training(&job),
      data(job.data()),
      layout(where),
      limits(std::move(memory_limits)),
      stages_exchange(is_staged(job.job().resources, where.ranks_on_gpu)),
      class_name_bytes(convoy::class_name_bytes(job.graph(), data)),
      module_bytes(convoy::module_bytes(job.job())),
      staged_bytes(job.staged_bytes()) {
  data.cores = where.threads;
  use_graph(job.graph());
}

void FitProblem::use_graph(const Graph& other) {
  graph = &other;
  unnamed_graph = std::make_shared<Graph>(other);
  std::string().swap(unnamed_graph->inputs);
  fitter = std::make_shared<Fitter>(*unnamed_graph, device());
  data.order.micro_batch = other.micro_batch;
  data.order.slots = other.slots;
  if (!layout.on_gpu) cpu = training->cpu_overhead_of(other);
}

FitResult FitProblem::with(const Savings& savings) const {
  return {savings, footprint(fitted(savings), savings)};
}

Excess FitProblem::excess(const Footprint& footprint) const {
  const int64_t host = total_of(footprint.host);
  const int sharers = layout.ranks_on_node;
  return {.gpu = excess_of(total_of(footprint.gpu), limits.gpu),
          .node = ceil_div(excess_of(checked_mul(host, sharers), limits.node), sharers),
          .process = excess_of(host + footprint.unbacked_bytes, limits.process),
          .data = std::max<int64_t>(footprint.data.least_bytes - footprint.data.allowed_bytes, 0)};
}

int64_t FitProblem::arena_memory(const Footprint& footprint) const {
  return total_of(layout.on_gpu ? footprint.gpu : footprint.host);
}

double FitProblem::step_seconds(const FittedGraph& saving, const Savings& savings,
                                const Rates& rates) const {
  const Layout node{layout.on_gpu, 1, layout.ranks, layout.threads};
  const double seconds =
      model_timings(work_with(saving.work, savings), 0, node, rates).step_seconds;
  if (savings.data_memory == 0) return seconds;
  // Reading runs beside the step, and matters only where it takes longer.
  TrainingData smaller = data;
  smaller.memory = savings.data_memory;
  const int64_t dropped =
      budget_for(data, layout.ranks).cached_rows - budget_for(smaller, layout.ranks).cached_rows;
  const double bytes = static_cast<double>(dropped * data.order.row_bytes) /
                       static_cast<double>(data.order.steps_per_epoch());
  return std::max(seconds, bytes / rates.disk_bandwidth);
}

FitResult min_memory(const FitProblem& problem) {
  return for_all_ranks(problem, search_min_memory);
}

FitResult fastest_fitting(const FitProblem& problem) {
  FitResult plain = problem.with({});
  if (problem.fits(plain.footprint)) return plain;
  FitResult lean = min_memory(problem);
  if (!problem.fits(lean.footprint)) return lean;
  const FitResult best =
      for_all_ranks(with_room_for_launcher(problem, lean.footprint),
                    [&](const FitProblem& first) { return search_fastest_fitting(first, lean); });
  return problem.fits(best.footprint) ? best : lean;
}

}  // namespace convoy
