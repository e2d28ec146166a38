#include "convoy/ops/attention.h"

#include <cmath>

#include "composed_attention.h"
#include "convoy/base/error.h"
#include "convoy/kernels/attention.h"
#include "convoy/ops/reduce.h"
#include "gradient_op.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

constexpr size_t attention_operands = 3;

void require_matching_heads(const TensorType& q, const TensorType& k, const TensorType& v) {
  const bool has_axes = q.shape.size() == 4 && k.shape.size() == 4;
  if (!has_axes || k.shape != v.shape || q.shape[0] != k.shape[0] || q.columns() != k.columns()) {
    throw InputError(
        "attention takes q, k and v as [sample, position, head, feature], with the same samples "
        "and features, and k and v alike, but they are {}, {} and {}",
        format_shape(q.shape), format_shape(k.shape), format_shape(v.shape));
  }
  if (q.shape[2] % k.shape[2] != 0) {
    throw InputError(
        "{} heads of queries cannot share {} heads of keys evenly; make heads a multiple of "
        "kv_heads",
        q.shape[2], k.shape[2]);
  }
  if (std::max(q.rows(), k.rows()) > INT32_MAX) {
    throw InputError(
        "attention counts the heads of all positions in 31 bits, but there are {}; "
        "lower micro_batch or the length",
        std::max(q.rows(), k.rows()));
  }
}

/// Beyond these, two probabilities would share a draw (see kernels/attention_mask.h).
void require_distinct_draws(const TensorType& q) {
  constexpr int64_t most_queries = 1 << 21;
  constexpr int64_t most_heads = 1 << 12;
  if (q.shape[1] <= most_queries && q.shape[2] <= most_heads) return;
  throw InputError(
      "attention's dropout takes up to {} positions and {} heads, but there are {} and {}; set its "
      "dropout to 0",
      most_queries, most_heads, q.shape[1], q.shape[2]);
}

/// What both passes have. The node's inputs are q, k and v first, and the optional ones from
/// `next` on.
AttentionCommand attention_command(const Lowering& at, const AttentionOptions& options,
                                   size_t next) {
  const Shape& q = at.input_type(0).shape;
  const Shape& k = at.input_type(1).shape;
  AttentionCommand command{
      .shape = {q[0], q[1], k[1], q[2], k[2], q[3], at.input_type(0).dtype, options.is_causal},
      .scale = options.scale.value_or(static_cast<float>(1 / std::sqrt(q[3]))),
      .q = at.input<void>(0),
      .k = at.input<void>(1),
      .v = at.input<void>(2),
      .dropout = options.dropout,
      .dropout_key = options.key};
  if (options.masks_padding) command.key_tokens = at.input<int32_t>(next++);
  if (options.takes_position) command.first_position = at.input<int32_t>(next++);
  if (options.dropout > 0) command.slot = at.input<kernels::SlotInfo>(next);
  return command;
}

void emit_both_forms(Lowering& at, const AttentionCommand& command, bool has_position) {
  at.emit_fused(command, [&] { emit_composed_attention(at, command, has_position); });
}

const float* emit_deltas(Lowering& at, const AttentionCommand& command) {
  const AttentionShape& shape = command.shape;
  const int64_t per_sample = shape.queries * shape.heads;
  const kernels::HeadRows rows{0,
                               1,
                               static_cast<uint32_t>(shape.heads),
                               static_cast<uint32_t>(per_sample),
                               0,
                               shape.queries};
  float* deltas = at.take_floats(shape.batch * per_sample);
  with_storage(shape.type, [&]<class T>(T) {
    reduce(at,
           kernels::AttentionDeltas<T>{rows, static_cast<const T*>(command.y),
                                       static_cast<const T*>(command.dy), deltas},
           {shape.batch * per_sample, shape.head_size});
  });
  return deltas;
}

/// (q, k, v, y, dy, log sums, the optional inputs) -> dq, dk and dv.
OpPtr attention_gradient(const AttentionOptions& options, TensorTypes operands) {
  const auto lower = [=](Lowering& at) {
    AttentionCommand command = attention_command(at, options, 6);
    command.pass = AttentionPass::backward;
    command.y = at.input<void>(3);
    command.dy = at.input<void>(4);
    command.log_sums = at.input(5);
    command.dq = at.output<void>(0);
    command.dk = at.output<void>(1);
    command.dv = at.output<void>(2);
    command.deltas = emit_deltas(at, command);
    emit_both_forms(at, command, false);
  };
  return gradient_op(
      "attention_gradient", std::move(operands),
      {.half_inputs = {0, 1, 2, 3, 4}, .half_outputs = {0, 1, 2}, .is_product = true}, lower);
}

class Attention : public Op {
 public:
  explicit Attention(const AttentionOptions& options) : options_(options) {}
  std::string name() const override { return "attention"; }

  Attributes attributes() const override {
    Attributes all{{"causal", options_.is_causal}};
    if (options_.scale) all.emplace_back("scale", *options_.scale);
    if (options_.dropout > 0) all.emplace_back("dropout", options_.dropout);
    return all;
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const bool drops = options_.dropout > 0;
    const int optional = int{options_.masks_padding} + int{options_.takes_position} + int{drops};
    ensure(inputs.size() >= attention_operands + optional, "attention has its options' inputs");
    const TensorType& q = inputs[0];
    require_matching_heads(q, inputs[1], inputs[2]);
    if (drops) require_distinct_draws(q);
    size_t next = attention_operands;
    if (options_.masks_padding) {
      require_integers(inputs[next++], {q.shape[0], inputs[1].shape[1]}, "the keys' tokens");
    }
    if (options_.takes_position) require_integers(inputs[next], {1}, "the first position");
    return {q, {{q.shape[0], q.shape[2], q.shape[1]}}};
  }

  OpTraits traits() const override {
    return {.half_inputs = {0, 1, 2}, .half_outputs = {0}, .is_product = true};
  }

  void lower(Lowering& at) const override {
    AttentionCommand command = attention_command(at, options_, attention_operands);
    command.y = at.output<void>();
    command.log_sums = at.output(1);
    emit_both_forms(at, command, options_.takes_position);
  }

  void differentiate(Backward& backward) const override {
    if (options_.takes_position) return Op::differentiate(backward);
    ValueIds inputs{backward.input(0), backward.input(1),   backward.input(2),
                    backward.output(), backward.gradient(), backward.output(1)};
    for (size_t i = attention_operands; i < backward.input_count(); ++i) {
      inputs.push_back(backward.input(i));
    }
    const TensorTypes operands{backward.input_type(0), backward.input_type(1),
                               backward.input_type(2)};
    give_all(backward, attention_gradient(options_, operands), inputs);
  }

 private:
  static void require_integers(const TensorType& given, const Shape& shape, const char* what) {
    if (given.dtype == DType::i32 && given.elements() == element_count(shape)) return;
    throw InputError("attention takes {} as {} {}, but got {} {}", what, name_of(DType::i32),
                     format_shape(shape), name_of(given.dtype), format_shape(given.shape));
  }

  AttentionOptions options_;
};

}  // namespace

OpPtr attention(const AttentionOptions& options) {
  ensure(options.dropout >= 0 && options.dropout <= 1, "dropout is a probability");
  ensure(options.is_causal || !options.takes_position, "attention with a position is causal");
  return std::make_shared<Attention>(options);
}

}  // namespace convoy::ops
