#include "attention_reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "convoy/kernels/attention_mask.h"

namespace convoy::selftest {
namespace {

/// A key that a query sees.
struct SeenKey {
  int64_t start;  ///< Of its features in k and v.
  double score;
  double kept;  ///< What dropout multiplies its probability by.
};

struct ReferenceQuery {
  const AttentionCommand& command;
  const AttentionInputs& in;
  int64_t sample;
  int64_t head;
  int64_t query;

  int64_t start() const {
    const AttentionShape& shape = command.shape;
    return ((sample * shape.queries + query) * shape.heads + head) * shape.head_size;
  }

  template <class Number>
  double dot(const float* a, const Number* b) const {
    return std::inner_product(a, a + command.shape.head_size, b, 0.0);
  }

  void add_times(double factor, const float* row, double* sums) const {
    for (int64_t i = 0; i < command.shape.head_size; ++i) sums[i] += factor * row[i];
  }

  double kept_of(int64_t key) const {
    if (command.dropout == 0) return 1;
    const auto dropout = kernels::AttentionDropout::of(command.dropout, command.dropout_key);
    const kernels::FourWords bits = dropout.draw(*command.slot, sample, head, query, key);
    return dropout.keeps(bits, query, key) ? dropout.scale : 0;
  }

  std::vector<SeenKey> seen_keys() const {
    const AttentionShape& shape = command.shape;
    const kernels::KeyVisibility visibility{shape.keys, shape.is_causal, command.key_tokens,
                                            command.first_position};
    const int64_t kv_head = head / (shape.heads / shape.kv_heads);
    std::vector<SeenKey> seen;
    for (int64_t key = 0; key < shape.keys; ++key) {
      if (!visibility.sees(sample, query, key)) continue;
      const int64_t at = ((sample * shape.keys + key) * shape.kv_heads + kv_head) * shape.head_size;
      seen.push_back({at, command.scale * dot(&in.q[start()], &in.k[at]), kept_of(key)});
    }
    return seen;
  }

  void add_to(AttentionResults& out) const {
    const std::vector<SeenKey> seen = seen_keys();
    if (seen.empty()) return;
    double total = 0;
    for (const SeenKey& key : seen) total += std::exp(key.score);
    double* y = &out.y[start()];
    for (const SeenKey& key : seen) {
      add_times(key.kept * std::exp(key.score) / total, &in.v[key.start], y);
    }
    const float* dy = &in.dy[start()];
    const double delta = dot(dy, y);
    for (const SeenKey& key : seen) {
      const double probability = std::exp(key.score) / total;
      const double slope =
          command.scale * probability * (key.kept * dot(dy, &in.v[key.start]) - delta);
      add_times(slope, &in.k[key.start], &out.dq[start()]);
      add_times(slope, &in.q[start()], &out.dk[key.start]);
      add_times(key.kept * probability, dy, &out.dv[key.start]);
    }
    const int64_t row = (sample * command.shape.heads + head) * command.shape.queries + query;
    out.log_sums[row] = std::log(total);
    out.deltas[row] = delta;
  }
};

}  // namespace

AttentionResults reference_attention(const AttentionCommand& command,
                                     const AttentionInputs& inputs) {
  const AttentionShape& shape = command.shape;
  const std::vector<double> like_q(inputs.q.size());
  const std::vector<double> like_k(inputs.k.size());
  const std::vector<double> per_row(inputs.q.size() / shape.head_size);
  AttentionResults results{like_q, per_row, per_row, like_q, like_k, like_k};
  for (int64_t sample = 0; sample < shape.batch; ++sample) {
    for (int64_t head = 0; head < shape.heads; ++head) {
      for (int64_t query = 0; query < shape.queries; ++query) {
        ReferenceQuery{command, inputs, sample, head, query}.add_to(results);
      }
    }
  }
  return results;
}

}  // namespace convoy::selftest
