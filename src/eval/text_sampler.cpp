// Drawing text from a language model, a token at a time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "convoy/eval/sampler.h"
#include "convoy/kernels/random.h"

namespace convoy {
namespace {

/// `chance` is uniform in [0, 1).
int32_t choose_token(std::span<const float> logits, double temperature, double chance) {
  const auto best = std::ranges::max_element(logits);
  if (temperature == 0) return static_cast<int32_t>(best - logits.begin());
  auto ends = transformed(logits, [&](float x) { return std::exp((x - *best) / temperature); });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const auto chosen = std::upper_bound(ends.begin(), ends.end() - 1, chance * ends.back());
  return static_cast<int32_t>(chosen - ends.begin());
}

}  // namespace

std::vector<int32_t> draw_text(const Rank& rank, const TextRequest& request) {
  ensure(rank.graph.micro_batch == 1 && !request.prompt.empty(), "one text follows a prompt");
  Inference inference(rank, rank.graph.sample, rank.plan.sample, 1);
  InferenceSlot& slot = inference.slots()[0];
  const kernels::RandomStream random{request.seed};
  std::vector<int32_t> tokens = request.prompt;
  for (uint32_t time = 0; tokens.size() < request.prompt.size() + request.count; ++time) {
    *slot.rows.find<int32_t>(field::tokens) = tokens[time];
    slot.info.step = time;
    inference.run(1);
    if (time + 1 < tokens.size()) continue;
    tokens.push_back(choose_token(slot.output(output::scores, 0).first(request.vocabulary),
                                  request.temperature,
                                  kernels::unit_interval(random.draw(time, 0, 0).word[0])));
  }
  return {tokens.begin() + std::ssize(request.prompt), tokens.end()};
}

}  // namespace convoy
