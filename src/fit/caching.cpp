#include "convoy/fit/caching.h"

#include <algorithm>

#include "convoy/data/staging.h"

namespace convoy {
namespace {

/// Caching leaves an eighth of the spare memory free. That covers its page tables, checkpoints on
/// their way to the disk, and libraries that take more than their reserves.
int64_t usable_part(int64_t spare_bytes) {
  return std::max<int64_t>(spare_bytes, 0) / 8 * 7;
}

/// The spare memory of which `bytes` are the usable part.
int64_t with_caching_margin(int64_t bytes) {
  return ceil_div(bytes, 7) * 8;
}

int64_t mapped_bytes(const Footprint& footprint) {
  return total_of(footprint.host) + footprint.unbacked_bytes;
}

/// Rows that were never written take no room in their file.
int64_t page_cache_bytes(const TrainingData& data) {
  std::vector<Path> files;
  int64_t plain_bytes = 0;
  for (const Dataset* dataset : {data.train, data.eval, data.test}) {
    if (dataset == nullptr || dataset->info().files.empty()) continue;
    const DatasetInfo& info = dataset->info();
    append(files, info.files);
    if (!info.is_compressed) plain_bytes = checked_add(plain_bytes, info.bytes());
  }
  return std::max(size_of_files(files), plain_bytes);
}

/// What each rank may add to its own cache.
int64_t spare_rank_bytes(const FitProblem& problem, const Footprint& footprint) {
  const MemoryLimits& limits = problem.limits;
  if (limits.granted == 0) return 0;
  const int64_t share = spare_node_bytes(problem, footprint) / problem.layout.ranks_on_node;
  if (limits.process.bytes == 0) return share;
  return std::min(share, usable_part(limits.process.bytes - mapped_bytes(footprint)));
}

}  // namespace

int64_t spare_node_bytes(const FitProblem& problem, const Footprint& footprint) {
  MemoryLimit limit = problem.limits.node;
  limit.tighten(problem.limits.granted, "");
  const Layout node{.ranks_per_node = problem.layout.ranks_on_node};
  return usable_part(limit.bytes - memory_to_request(node, mapped_bytes(footprint)));
}

Caching choose_caching(const FitProblem& problem, const Footprint& footprint) {
  const TrainingData& data = problem.data;
  if (data.memory > 0 || !data.repeats_rows || data.train->info().files.empty()) return {};
  if (!problem.limits.allows_caching) return {};
  const DataBudget& budget = footprint.data;
  const int ranks = problem.layout.ranks_on_node;
  const int64_t spare = spare_rank_bytes(problem, footprint);
  const bool caches_rows = !data.order.is_endless;  // Patches gain only from the page cache.
  const int64_t missing =
      budget.bytes_for_all_rows - (caches_rows ? budget.held_bytes() : budget.allowed_bytes);
  if (missing <= 0) return {};
  if (caches_rows && missing <= spare) {
    return {.data_memory = budget.bytes_for_all_rows,
            .unplanned_node_bytes = with_caching_margin(missing * ranks) - missing * ranks};
  }
  if (const int64_t pages = page_cache_bytes(data); pages <= spare_node_bytes(problem, footprint)) {
    return {.keeps_pages = true, .unplanned_node_bytes = with_caching_margin(pages)};
  }
  // A part of the rows gains too little to wait longer in the queue for.
  if (!caches_rows || spare == 0 || problem.limits.is_grant_still_to_ask) return {};
  return {.data_memory = budget.held_bytes() + spare};
}

}  // namespace convoy
