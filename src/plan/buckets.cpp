#include <algorithm>

#include "convoy/plan/work.h"
#include "steps.h"

namespace convoy {
namespace {

/// Smaller messages would cost more in latency than their overlap gains.
constexpr int64_t least_bucket_chunks = 64;
constexpr int64_t most_buckets = 8;

/// For each chunk, how many nodes run before its last use. Exchanging changes sums in place, so
/// reading counts too: batch norm's gradient reads the slot's mean.
std::vector<int64_t> find_last_uses(const Program& program, const FlatLayout& flat) {
  std::vector<int64_t> value_uses(program.values().size());
  int64_t count = 0;
  for (const Node& node : program.nodes()) {
    ++count;
    for (const ValueId input : node.inputs) value_uses[input] = count;
    for (const ValueId output : node.outputs) value_uses[output] = count;
  }
  std::vector<int64_t> uses(flat.chunks);
  for (const Contribution& contribution : program.contributions()) {
    const Range floats = flat.floats_of(contribution, program);
    for (int64_t chunk = floats.begin / chunk_floats; chunk * chunk_floats < floats.end; ++chunk) {
      uses[chunk] = std::max(uses[chunk], value_uses[contribution.value]);
    }
  }
  return uses;
}

/// How many nodes run before the first that reads a variable in the bucket.
int64_t find_first_read(const Program& program, const FlatLayout& flat, const Bucket& bucket) {
  const auto is_in_bucket = [&](ValueId id) {
    return !intersect(floats_read(program.values()[id], flat), bucket.floats()).empty();
  };
  const auto reads = [&](const Node& node) {
    return std::ranges::any_of(node.inputs, is_in_bucket);
  };
  return std::ranges::find_if(program.nodes(), reads) - program.nodes().begin();
}

}  // namespace

int64_t most_buckets_for(double variable_bytes) {
  constexpr double least_bytes = least_bucket_chunks * chunk_floats * sizeof(float);
  return std::clamp<int64_t>(static_cast<int64_t>(variable_bytes / least_bytes), 1, most_buckets);
}

std::vector<Bucket> cut_buckets(const Program& program, const FlatLayout& flat, Range chunks,
                                bool overlap) {
  std::vector<Bucket> buckets;
  int64_t end = chunks.end;
  if (overlap) {
    // Later layers lie further on, and are done first.
    const std::vector<int64_t> uses = find_last_uses(program, flat);
    const int64_t least = std::max(least_bucket_chunks, chunks.size() / most_buckets);
    int64_t ready = 0;
    for (int64_t chunk = chunks.end - 1; chunk > chunks.begin; --chunk) {
      ready = std::max(ready, uses[chunk]);
      if (end - chunk < least || uses[chunk - 1] <= ready) continue;
      buckets.push_back({.chunks = {chunk, end}, .ready_after = ready});
      end = chunk;
    }
  }
  buckets.push_back({.chunks = {chunks.begin, end}, .ready_after = std::ssize(program.nodes())});
  return buckets;
}

std::vector<Segment> cut_segments(const Program& program, const PhasePlan& phase,
                                  const Plan& plan) {
  std::map<int64_t, std::vector<int>> marks_by_start;
  for (const Bucket& bucket : phase.buckets) marks_by_start.try_emplace(bucket.ready_after);
  for (const PhasePlan& other : plan.phases) {
    for (const Bucket& bucket : other.buckets) {
      // The bucket that is gathered first also says that the update is done with the sums.
      const bool is_first = &bucket == &other.buckets.back();
      marks_by_start[is_first ? 0 : find_first_read(program, plan.flat, bucket)].push_back(
          bucket.mark);
    }
  }
  std::vector<Segment> segments;
  for (const auto& [start, marks] : marks_by_start) {
    if (!segments.empty()) segments.back().nodes.end = start;
    if (start < std::ssize(program.nodes())) segments.push_back({{start, start}, marks});
  }
  return segments;
}

}  // namespace convoy
