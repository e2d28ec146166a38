#include "buckets.h"

#include <algorithm>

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

}  // namespace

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

}  // namespace convoy
