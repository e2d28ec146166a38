#include <algorithm>

#include "scorers.h"

namespace convoy {
namespace {

int64_t confusable_classes(const Graph& graph) {
  constexpr int64_t most_classes = 256;
  const TensorType* scores = graph.eval.output_type(output::scores);
  if (scores == nullptr || graph.eval.output_type(output::truth)->dtype != DType::i32) return 0;
  return scores->columns() <= most_classes ? scores->columns() : 0;
}

}  // namespace

Confusion::Confusion(const Graph& graph)
    : classes_(confusable_classes(graph)), counts_(classes_ * classes_) {}

int64_t Confusion::host_bytes(const Graph& graph) {
  // rows() and a copy or two of it, on the way to a file.
  constexpr int64_t bytes_per_count = 3 * sizeof(Tree) + 64;
  const int64_t classes = confusable_classes(graph);
  return classes * classes * bytes_per_count;
}

void Confusion::clear() {
  std::ranges::fill(counts_, 0);
}

void Confusion::add(const InferenceSlot& slot, int64_t sample) {
  if (classes_ == 0) return;
  const float* scores = slot.output(output::scores, sample).data();
  const int32_t label = slot.output<int32_t>(output::truth, sample)[0];
  if (label >= 0) add(label, std::max_element(scores, scores + classes_) - scores, 1);
}

void Confusion::add(int64_t label, int64_t predicted, int64_t count) {
  if (classes_ > 0) counts_[label * classes_ + predicted] += count;
}

void Confusion::collect(Communicator& ranks) {
  if (classes_ == 0) return;
  const auto message = [](int peer, std::vector<int64_t>& counts) {
    return std::vector<Message>{{peer, reinterpret_cast<std::byte*>(counts.data()),
                                 std::ssize(counts) * int64_t{sizeof(int64_t)}}};
  };
  if (ranks.rank() != 0) return ranks.exchange(message(0, counts_), {});
  std::vector<int64_t> theirs(counts_.size());
  for (int peer = 1; peer < ranks.size(); ++peer) {
    ranks.exchange({}, message(peer, theirs));
    std::ranges::transform(counts_, theirs, counts_.begin(), std::plus());
  }
}

Tree Confusion::rows() const {
  if (classes_ == 0) return {};
  Tree rows = Tree::list();
  for (int64_t c = 0; c < classes_; ++c) {
    rows.push(Tree::list_of(std::span(counts_).subspan(c * classes_, classes_)));
  }
  return rows;
}

}  // namespace convoy
