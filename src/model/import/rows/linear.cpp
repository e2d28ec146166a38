// Layers with a weight matrix: linear ones, with their adapters, and embeddings.
#include <utility>

#include "convoy/ops/sequences.h"
#include "import/index_checks.h"
#include "layers.h"

namespace convoy::aten {
namespace {

/// Returns product(), plus the update by the module's adapters if it has any. A transposed weight
/// is [in, out].
Tensor with_adapters(const Call& call, const Tensor& x, const Tensor& weight, bool is_transposed,
                     const std::function<Tensor()>& product) {
  const std::optional<LoraSpec> lora = call.lora();
  const std::string layer = adaptable_layer(call.node().module, weight.name());
  if (!lora || layer.empty() || weight.rank() != 2) return product();
  Builder& builder = call.builder();
  const AdaptedLinear linear{builder.use.prefix + layer, weight.size(is_transposed ? 1 : 0),
                             is_transposed};
  const bool was_frozen = std::exchange(builder.use.layer.is_frozen, true);
  const Tensor y = product();
  builder.use.layer.is_frozen = was_frozen;
  const Order order = features_last(x);
  const double share = builder.is_training() && !call.is_check() ? lora->dropout : 0;
  const ValueId dropped = apply_dropout(call, x, share, "/lora").value(builder, order);
  return y + Tensor(builder, add_lora_update(builder, linear, dropped, *lora), y.shape(), order);
}

Results import_linear(const Call& call) {
  const Tensor x = call.tensor("input");
  const Tensor weight = call.tensor("weight");
  return with_adapters(call, x, weight, false, [&] {
    return apply_linear(call.builder(), x, weight, optional_tensor(call, "bias"));
  });
}

/// Hugging Face's Conv1D calls it with a weight [in, out], and a decomposed nn.Linear with the
/// transpose of its own.
Results import_addmm(const Call& call) {
  const Tensor offset = call.tensor("self");
  const Tensor x = call.tensor("mat1");
  const Tensor matrix = call.tensor("mat2");
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  if (alpha != 1 || beta != 1) {
    const Tensor product = matmul(x, matrix) * alpha;
    return beta == 0 ? product : product + offset * beta;
  }
  const auto product = [&] {
    if (matrix.order() == plain_order(2)) return matmul(x, matrix) + offset;
    return apply_linear(call.builder(), x, transpose(matrix, 0, 1), offset);
  };
  return with_adapters(call, x, matrix, true, product);
}

Tensor look_up_rows(const Call& call, const Tensor& tokens) {
  Builder& builder = call.builder();
  const Tensor table = call.tensor("weight");
  if (call.flag("scale_grad_by_freq", false)) {
    throw InputError("scale_grad_by_freq is not supported; set it to False");
  }
  if (table.rank() != 2)
    throw InputError("its table of {} is no matrix", format_shape(table.shape()));
  checked_indices(call, tokens, table.size(0));
  if (table.is_constant()) return index_select(table, 0, tokens);
  Shape shape = tokens.shape();
  shape.push_back(table.size(1));
  const ValueId rows =
      builder.apply(ops::embedding(), {tokens.indices(builder), table.value(builder)});
  return {builder, rows, shape, plain_order(shape.size())};
}

/// Whether each token is other than the padding, with a last axis of 1.
Tensor is_no_padding(const Tensor& tokens, int64_t padding) {
  return not_equal(unsqueeze(tokens, -1), whole(padding));
}

/// The row of padding_idx is read as any other, but gets no gradient.
Results import_embedding(const Call& call) {
  const Tensor tokens = call.tensor("indices");
  const Tensor rows = look_up_rows(call, tokens);
  const int64_t padding = call.integer("padding_idx", -1);
  if (padding < 0 || !call.builder().is_training()) return rows;
  return where(is_no_padding(tokens, padding), rows, detach(rows));
}

/// The tokens as [bag, token].
Tensor equal_bags(const Call& call) {
  const Tensor tokens = call.tensor("indices");
  const Tensor offsets = call.tensor("offsets");
  const int64_t bags = offsets.elements() - (call.flag("include_last_offset", false) ? 1 : 0);
  bool are_equal = offsets.is_constant() && bags > 0 && tokens.elements() % bags == 0;
  for (int64_t i = 0; are_equal && i < offsets.elements(); ++i) {
    are_equal = static_cast<int64_t>(offsets.values()[i]) == i * (tokens.elements() / bags);
  }
  if (are_equal) return reshape(tokens, {bags, -1});
  throw InputError("its bags must have one size; pass [bag, token], filled up with a padding_idx");
}

Results import_embedding_bag(const Call& call) {
  enum class BagMode { sum, mean, max };
  const auto mode = static_cast<BagMode>(call.integer("mode", 0));
  const int64_t padding = call.integer("padding_idx", -1);
  if (mode == BagMode::max)
    throw InputError("mode='max' is not supported; use nn.Embedding and amax");
  const Tensor tokens = equal_bags(call);
  Tensor rows = look_up_rows(call, tokens);
  if (call.has("per_sample_weights")) {
    rows = rows * reshape(call.tensor("per_sample_weights"), {tokens.size(0), -1, 1});
  }
  if (padding < 0) return mode == BagMode::mean ? mean(rows, {1}) : sum(rows, {1});
  const Tensor counts = to(is_no_padding(tokens, padding), Scalar::real);
  const Tensor total = sum(rows * counts, {1});
  return mode == BagMode::mean ? total / clamp_min(sum(counts, {1}), 1) : total;
}

}  // namespace

std::string adaptable_layer(const std::string& module, const std::string& matrix) {
  for (const std::string& layer : {module, module + ".out_proj"}) {
    if (matrix == layer + ".weight") return layer;
  }
  return "";
}

Tensor apply_linear(Builder& builder, const Tensor& x, const Tensor& weight,
                    const std::optional<Tensor>& bias) {
  if (weight.rank() == 1) return bias ? matmul(x, weight) + *bias : matmul(x, weight);
  if (weight.rank() != 2 || x.size(-1) != weight.size(1)) {
    throw InputError("its input of {} does not suit its weight of {}", format_shape(x.shape()),
                     format_shape(weight.shape()));
  }
  const Order order = features_last(x);
  ValueIds inputs{x.value(builder, order), weight.value(builder)};
  const bool has_plain_bias = bias && bias->shape() == Shape{weight.size(0)};
  if (has_plain_bias) inputs.push_back(bias->value(builder));
  Shape shape = x.shape();
  shape.back() = weight.size(0);
  const Tensor y(builder, builder.apply(ops::dense(), inputs), shape, order);
  return bias && !has_plain_bias ? y + *bias : y;
}

Rows linear_rows() {
  return {{"linear", import_linear},
          {"addmm", import_addmm},
          {"embedding", import_embedding},
          {"embedding_bag", import_embedding_bag}};
}

}  // namespace convoy::aten
