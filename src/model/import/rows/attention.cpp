// Attention, which is the fused op wherever that can express the mask, and rotary positions.
#include "convoy/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "convoy/ops/rotary.h"
#include "import/idioms.h"
#include "import/tensor_parts.h"
#include "layers.h"

namespace convoy::aten {
namespace {

constexpr double hidden_bias = -std::numeric_limits<double>::infinity();
/// Added to a score, this or less leaves a probability of exactly zero.
constexpr double highest_hiding_bias = -1e9;
/// What the fused op's dropout can number.
constexpr int64_t most_heads = 1 << 12;

/// Whether a constant mask shows just the keys that are no later than their query, or else all.
bool shows_just(const Tensor& mask, bool earlier_keys) {
  const bool is_bias = mask.scalar() == Scalar::real;
  const auto agrees = [&](double value, bool is_earlier) {
    const bool is_shown = !earlier_keys || is_earlier;
    if (!is_bias) return is_shown == (value != 0);
    return is_shown ? value == 0 : value <= highest_hiding_bias;
  };
  const int64_t queries = mask.size(-2);
  const int64_t keys = mask.size(-1);
  // What only repeats needs one look, but a causal mask repeats along neither of its last axes.
  const Shape& held = mask.parts().held;
  const bool is_held_in_full = held.end()[-2] == queries && held.back() == keys;
  if (earlier_keys && !is_held_in_full) return false;
  const Numbers* diagonals =
      queries > 1 && keys > 1 && is_held_in_full ? mask.parts().numbers.diagonals() : nullptr;
  const Numbers& values = diagonals != nullptr ? *diagonals : *mask.parts().numbers;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const bool is_earlier = diagonals != nullptr ? i < queries : i % keys <= i / keys % queries;
    if (!agrees(values[i], is_earlier)) return false;
  }
  return true;
}

/// Its tensors are [..., head, position, feature].
class AttentionCall {
 public:
  explicit AttentionCall(const Call& call)
      : call_(call),
        builder_(call.builder()),
        q_(call.tensor("query")),
        k_(call.tensor("key")),
        v_(call.tensor("value")),
        mask_(optional_tensor(call, "attn_mask")),
        is_causal_(call.flag("is_causal", false)),
        scale_(call.real("scale", 1 / std::sqrt(static_cast<double>(q_.size(-1))))),
        dropout_(dropped_share(call, call.real("dropout_p", 0), true)) {
    if (q_.elements() == 0 || k_.elements() == 0) throw InputError("it has no queries, or no keys");
    if (mask_) mask_ = with_rank(*mask_, 2);
    if (!mask_ || !mask_->is_constant()) return;
    const bool is_whole = mask_->size(-2) == q_.size(-2) && mask_->size(-1) == k_.size(-2);
    if (shows_just(*mask_, false)) {
      mask_.reset();
    } else if (is_whole && shows_just(*mask_, true)) {
      mask_.reset();
      is_causal_ = true;
    }
  }

  Tensor result() const { return can_fuse() ? fused() : composed(); }

 private:
  /// Whether the mask hides the same keys from all heads and queries of a sample. Only training
  /// keeps all layers' scores, and a program that infers must be one that ONNX can express.
  bool masks_only_keys() const {
    if (!builder_.is_training() || mask_->scalar() != Scalar::boolean || q_.rank() != 4)
      return false;
    const Shape held = with_rank(*mask_, 4).parts().held;
    return held.size() == 4 && held[1] == 1 && held[2] == 1;
  }

  /// [sample, key], which is negative for the hidden keys.
  ValueId key_tokens() const {
    const Tensor is_shown = select(select(with_rank(*mask_, 4), 1, 0), 1, 0);
    return expand(is_shown - whole(1), {q_.size(0), k_.size(2)}).indices(builder_);
  }

  int64_t own_rows() const {
    return element_count({q_.shape().begin(), q_.shape().end() - (q_.rank() > 3 ? 3 : 2)});
  }

  /// The op's dropout numbers its rows as samples, so with more rows, as for windows of an image,
  /// two micro-batches would share draws.
  bool has_more_rows_than_samples() const {
    return dropout_ > 0 && own_rows() > builder_.micro_batch();
  }

  /// The first axis that the fused op gets. Further rows count as heads.
  int64_t rows() const {
    if (!has_more_rows_than_samples()) return own_rows();
    return own_rows() % builder_.micro_batch() == 0 ? builder_.micro_batch() : 1;
  }

  bool can_fuse() const {
    Shape shared = q_.shape();
    shared[q_.axis(-2)] = k_.size(-2);
    if (q_.rank() > 3 && k_.rank() > 3) shared[q_.axis(-3)] = k_.size(-3);
    const bool has_even_groups = q_.rank() <= 3 || q_.size(-3) % shared[q_.axis(-3)] == 0;
    const bool folds_well =
        !has_more_rows_than_samples() ||
        (!mask_ && q_.elements() / q_.size(-2) / q_.size(-1) / rows() <= most_heads);
    return folds_well && (!mask_ || masks_only_keys()) && k_.shape() == shared &&
           v_.shape() == shared && has_even_groups;
  }

  Tensor fused() const {
    const Order order{0, 2, 1, 3};
    const auto by_heads = [&](const Tensor& x) {
      return reshape(x, {rows(), -1, x.size(-2), x.size(-1)});
    };
    ops::AttentionOptions options{.is_causal = is_causal_, .masks_padding = mask_.has_value()};
    if (call_.has("scale")) options.scale = static_cast<float>(scale_);
    const Tensor q = by_heads(q_);
    ValueIds inputs{q.value(builder_, order), by_heads(k_).value(builder_, order),
                    by_heads(v_).value(builder_, order)};
    if (mask_) inputs.push_back(key_tokens());
    if (dropout_ > 0) {
      options.dropout = static_cast<float>(dropout_);
      options.key = call_.random_key();
      inputs.push_back(builder_.slot_info());
    }
    const ValueId y = builder_.apply(ops::attention(options), inputs);
    return reshape(Tensor(builder_, y, q.shape(), order), q_.shape());
  }

  /// Repeats each head of keys or values for the queries' heads that share it.
  Tensor for_each_head(const Tensor& x) const {
    if (!call_.flag("enable_gqa", false) || x.size(-3) == q_.size(-3)) return x;
    const Tensor single = unsqueeze(x, -3);
    Shape shape = single.shape();
    shape[single.axis(-3)] = q_.size(-3) / x.size(-3);
    return flatten(expand(single, shape), -4, -3);
  }

  /// What the mask and causality add to the scores, if there is either.
  std::optional<Tensor> bias() const {
    std::optional<Tensor> offsets = mask_;
    if (mask_ && mask_->scalar() != Scalar::real) offsets = where(*mask_, 0.0, hidden_bias);
    if (!is_causal_) return offsets;
    const Tensor is_earlier = iota(k_.size(-2)) <= unsqueeze(iota(q_.size(-2)), 1);
    return where(is_earlier, offsets.value_or(0.0), hidden_bias);
  }

  Tensor composed() const {
    Tensor scores = matmul(q_ * scale_, transpose(for_each_head(k_), -1, -2));
    // A query that sees no key gives zeros, where a softmax would give NaN.
    std::optional<Tensor> sees_keys;
    if (std::optional<Tensor> offsets = bias()) {
      const Tensor is_shown = not_equal(*offsets, hidden_bias);
      sees_keys = reduce(Reduction::amax, is_shown, {-1}, true);
      if (sees_keys->is_constant() && !is_among(0.0, sees_keys->values())) sees_keys.reset();
      if (sees_keys) offsets = where(*sees_keys, *offsets, 0.0);
      // In 16 bits, a bias of the lowest fp32 number would become infinite.
      scores = map(ops::add_in_fp32(), {scores, *offsets});
    }
    const Tensor shares = softmax(builder_, scores, -1);
    const Tensor y = matmul(apply_dropout(call_, shares, dropout_), for_each_head(v_));
    return sees_keys ? y * *sees_keys : y;
  }

  const Call& call_;
  Builder& builder_;
  Tensor q_;
  Tensor k_;
  Tensor v_;
  std::optional<Tensor> mask_;
  bool is_causal_;
  double scale_;
  double dropout_;
};

/// Whether it is a constant [..., position, feature] for x.
bool are_waves_for(const Tensor& waves, const Tensor& x) {
  return waves.is_constant() && waves.rank() >= 2 && broadcast_shape({waves, x}) == x.shape() &&
         waves.size(-2) == x.size(2) && waves.size(-1) == x.size(3) && x.elements() > 0;
}

/// The first half of the features, if all samples and heads share it and the second repeats it.
std::optional<Tensor> rotary_half(const Tensor& waves) {
  const Tensor first = select(select(with_rank(waves, 4), 0, 0), 0, 0);
  const Tensor half = slice(first, 1, {0, waves.size(-1) / 2});
  const Tensor differences = sum(not_equal(waves, concat({half, half}, 1)));
  return differences.values()[0] == 0 ? std::optional(half) : std::nullopt;
}

/// The table of ops::rotary(), if that can express the node.
std::optional<Tensor> rotary_table(const Call& call, const Tensor& x) {
  const Tensors waves{call.tensor("cos"), call.tensor("sin")};
  if (x.is_constant() || !are_waves_for(waves[0], x) || !are_waves_for(waves[1], x)) return {};
  return call.derived(waves, [&]() -> std::optional<Tensor> {
    const std::optional<Tensor> cosines = rotary_half(waves[0]);
    const std::optional<Tensor> sines = rotary_half(waves[1]);
    if (!cosines || !sines) return std::nullopt;
    return concat({*cosines, *sines}, 1);
  });
}

Results import_rotary(const Call& call) {
  Builder& builder = call.builder();
  const Tensor x = call.tensor("input");
  const std::optional<Tensor> table = rotary_table(call, x);
  if (!table) {
    const int64_t half = x.size(3) / 2;
    const Tensor turned = concat({-slice(x, 3, {half, 2 * half}), slice(x, 3, {0, half})}, 3);
    return x * call.tensor("cos") + turned * call.tensor("sin");
  }
  const Order order{0, 2, 1, 3};
  const ValueIds inputs{x.value(builder, order), table->value(builder)};
  return Tensor(builder, builder.apply(ops::rotary(), inputs), x.shape(), order);
}

}  // namespace

Rows attention_rows() {
  return {{"scaled_dot_product_attention",
           [](const Call& call) -> Results { return AttentionCall(call).result(); }},
          {rotary_op, import_rotary}};
}

}  // namespace convoy::aten
