#include "convoy/eval/text_sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "convoy/base/lists.h"
#include "convoy/exec/inference.h"
#include "convoy/graph/decoding.h"
#include "convoy/kernels/random.h"

namespace convoy {
namespace {

/// Runs the model over a window of tokens that grows at its end.
class Decoder {
 public:
  explicit Decoder(const Rank& rank) : step_(rank, rank.graph.sample, rank.plan.sample, 1) {
    const Program& prefill = rank.graph.prefill;
    if (prefill.nodes().empty()) return;
    chunk_ = prefill.type(prefill.find_feed(field::tokens)).columns();
    prefill_.emplace(rank, prefill, rank.plan.prefill, 1);
  }

  /// The next window shares nothing with the last.
  void restart() { position_ = 0; }

  /// Reads the tokens that the window has gained, and returns the scores for the one after it.
  std::span<const float> scores_after(std::span<const int32_t> window) {
    InferenceSlot& slot = step_.slots()[0];
    if (auto* last = slot.rows.find<int32_t>(last_position_feed)) {
      slot.rows.pad(0);
      std::ranges::copy(window, slot.rows.find<int32_t>(field::tokens));
      *last = static_cast<int32_t>(window.size() - 1);
      step_.run(1);
      return slot.output(output::scores, 0);
    }
    // A chunk that is mostly padding takes longer than its tokens do one by one.
    constexpr int64_t most_parts = 32;
    while (position_ < std::ssize(window)) {
      const int64_t unscored = std::min(std::ssize(window) - 1 - position_, chunk_);
      const bool prefills = unscored > chunk_ / most_parts;
      read(prefills ? *prefill_ : step_, window.subspan(position_, prefills ? unscored : 1));
    }
    return slot.output(output::scores, 0);
  }

 private:
  void read(Inference& inference, std::span<const int32_t> tokens) {
    InferenceSlot& slot = inference.slots()[0];
    const auto first = static_cast<int32_t>(position_);
    slot.rows.pad(0);
    std::ranges::copy(tokens, slot.rows.find<int32_t>(field::tokens));
    if (auto* feed = slot.rows.find<int32_t>(first_position_feed)) *feed = first;
    if (auto* feed = slot.rows.find<int32_t>(positions_feed)) {
      std::iota(feed, feed + tokens.size(), first);
    }
    slot.info.step = first;  // Recurrent state starts from zero at step 0.
    inference.run(1);
    position_ += std::ssize(tokens);
  }

  Inference step_;
  std::optional<Inference> prefill_;
  int64_t chunk_ = 0;
  int64_t position_ = 0;
};

/// Cuts the window down to `length` tokens: the `kept` first ones, and the last.
void shorten_window(std::vector<int32_t>& window, int64_t length, int64_t kept) {
  kept = std::min(kept, length - 1);
  window.erase(window.begin() + kept, window.end() - (length - kept));
}

int64_t half_context(const TextRequest& request) {
  return ceil_div(request.context, 2);
}

void require_finite_scores(std::span<const float> scores) {
  if (std::ranges::all_of(scores, [](float score) { return std::isfinite(score); })) return;
  throw InputError(
      "the model's scores hold NaN or infinity; use weights from before the training diverged");
}

}  // namespace

int64_t TextRequest::cached_tokens() const {
  return std::min(std::ssize(prompt) + count - 1, context);
}

int64_t TextRequest::prefilled_tokens() const {
  const int64_t first = std::min(std::ssize(prompt), context);
  const bool slides = first + count - 1 > context;
  return std::max(first, slides ? half_context(*this) : 0) - 1;
}

std::vector<int32_t> draw_text(const Rank& rank, const TextRequest& request, const TokenUse& use) {
  ensure(rank.graph.micro_batch == 1 && !request.prompt.empty(), "one text follows a prompt");
  Decoder decoder(rank);
  const kernels::RandomStream random{request.seed};
  std::vector<int32_t> window = request.prompt;
  shorten_window(window, std::min(std::ssize(window), request.context), request.kept_tokens);
  std::vector<int32_t> drawn;
  while (std::ssize(drawn) < request.count) {
    if (std::ssize(window) > request.context) {
      shorten_window(window, half_context(request), request.kept_tokens);
      decoder.restart();
    }
    const std::span<const float> scores = decoder.scores_after(window);
    require_finite_scores(scores);
    const auto time = static_cast<uint32_t>(request.prompt.size() + drawn.size() - 1);
    const int32_t token = choose_token(scores.first(request.vocabulary), request.choice,
                                       kernels::unit_interval(random.draw(time, 0, 0).word[0]));
    use(token, scores);
    drawn.push_back(token);
    window.push_back(token);
    if (is_among(token, request.end_tokens)) break;
  }
  return drawn;
}

}  // namespace convoy
