#include "causality_check.h"

#include <cmath>
#include <set>

#include "batch_check.h"
#include "convoy/base/hash.h"
#include "convoy/base/heap.h"
#include "convoy/base/log.h"
#include "convoy/device/single_rank.h"
#include "convoy/engine/cpu.h"
#include "convoy/exec/inference.h"
#include "convoy/exec/variables.h"
#include "convoy/graph/decoding.h"
#include "convoy/model/text_sampler.h"

namespace convoy {
namespace {

/// One core takes up to a minute for these.
constexpr double most_causality_flops = 2e12;

/// The largest change in the scores at `place` when all later tokens change, as a share of the
/// largest score.
double change_by_later_tokens(const Rank& rank, int64_t length, int64_t place, int64_t vocabulary) {
  Inference inference(rank, rank.graph.sample, rank.plan.sample, 1);
  InferenceSlot& slot = inference.slots()[0];
  const auto scores_of = [&](uint64_t shift) {
    auto* tokens = slot.rows.find<int32_t>(field::tokens);
    for (int64_t i = 0; i < length; ++i) {
      tokens[i] = static_cast<int32_t>((hash64(0, i) / 2 + (i > place ? shift : 0)) % vocabulary);
    }
    *slot.rows.find<int32_t>(last_position_feed) = static_cast<int32_t>(place);
    inference.run(1);
    const std::span<const float> scores = slot.output(output::scores, 0);
    return std::vector(scores.begin(), scores.end());
  };
  const std::vector<float> first = scores_of(0);
  const std::vector<float> second = scores_of(1);
  double largest = 0;
  double change = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    largest = std::fmax(largest, std::abs(first[i]));
    change = std::fmax(change, std::abs(first[i] - second[i]));
  }
  return largest > 0 ? change / largest : 0;
}

}  // namespace

void require_causal_module(const Workload& workload) {
  JobSpec job = workload.job();
  const int64_t length = job.task.sequence_length;
  if (!job.has_module() || !can_sample_text(job) || length < 2) return;
  const ModuleSpec& module = *job.networks[0].module;
  // The points of a sweep usually share their module.
  static std::set<std::string> checked;
  if (checked.contains(copy_name_of(module))) return;

  const int64_t vocabulary = std::max<int64_t>(workload.classes(), 2);
  job.train.batch = job.train.micro_batch = 1;
  job.train.storage = DType::f32;
  const Graph graph = build_text_sampler(job, {.pixels = DType::i32, .classes = vocabulary}, {});
  {
    const std::unique_ptr<Engine> engine = make_cpu_engine(1);
    const Plan plan = make_plan(graph, engine->model(), {});
    const double flops = 4 * static_cast<double>(graph.parameter_count() * length);
    if (flops > most_causality_flops ||
        plan.arena_bytes + VariableStore::host_bytes(graph) > spare_process_bytes() / 2) {
      return log_warning("{} is too large to be tried here; make sure that it is causal",
                         module.file);
    }
    SingleRank alone;
    const std::unique_ptr<Transport> transport = make_direct_transport(*engine, alone);
    const Rank rank(graph, plan, *engine, alone, *transport);
    VariableStore(rank).initialise();
    // An even place is not the last of a pair or a block, in which a leak might stay.
    const int64_t place = (length - 1) / 4 * 2;
    // Rounding alone changes nothing, unless a sum such as a softmax's runs over masked tokens.
    constexpr double rounding = 1e-5;
    if (change_by_later_tokens(rank, length, place, vocabulary) > rounding) {
      throw InputError(
          "{} is not causal: its scores at position {} change with the tokens after it, so it "
          "would "
          "learn to copy the next one. Mask its attention, as with is_causal=True, pad its "
          "convolutions only on the left, and use no bidirectional layer",
          module.file, place);
    }
  }
  checked.insert(copy_name_of(module));
  release_free_heap();
}

}  // namespace convoy
