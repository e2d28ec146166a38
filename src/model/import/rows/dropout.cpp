// Dropout of elements and of channels.
#include <cmath>

#include "layers.h"

namespace convoy::aten {
namespace {

/// The in-place forms have another name for it.
Tensor dropout_input(const Call& call) {
  return call.tensor(call.has("self") ? "self" : "input");
}

double share_of_call(const Call& call) {
  return dropped_share(call, call.real("p"), call.flag("train", true));
}

/// The shape of a mask that has one draw for each sample and channel.
Shape channel_mask_shape(const Tensor& x) {
  Shape shape(x.rank(), 1);
  for (const int64_t axis : {0, 1}) shape[x.axis(axis)] = x.size(axis);
  return shape;
}

Results import_dropout(const Call& call) {
  return apply_dropout(call, dropout_input(call), share_of_call(call));
}

Results import_feature_dropout(const Call& call) {
  const Tensor x = dropout_input(call);
  const double share = share_of_call(call);
  return share == 0 ? x : x * apply_dropout(call, full(channel_mask_shape(x), 1), share);
}

/// Dropped elements take SELU's lowest value, and all are then brought back to their mean and
/// variance (Klambauer and others, 2017).
Results import_alpha_dropout(const Call& call, bool by_channel) {
  constexpr double lowest_selu = -1.7580993408473766;
  const Tensor x = dropout_input(call);
  const double share = share_of_call(call);
  if (share == 0) return x;
  if (share == 1) return x * 0.0;
  const Tensor is_kept =
      apply_dropout(call, full(by_channel ? channel_mask_shape(x) : x.shape(), 1), share);
  const double scale = 1 / std::sqrt((lowest_selu * lowest_selu * share + 1) * (1 - share));
  return (where(to(is_kept, Scalar::boolean), x, lowest_selu) - lowest_selu * share) * scale;
}

}  // namespace

double dropped_share(const Call& call, double probability, bool train) {
  if (!(probability >= 0 && probability <= 1)) {
    throw InputError("its dropout of {} must be from 0 to 1", probability);
  }
  return probability > 0 && call.trains(train) && !call.is_check() ? probability : 0;
}

Tensor apply_dropout(const Call& call, const Tensor& x, double share, const std::string& purpose) {
  if (share == 0 || x.elements() == 0) return x;
  Builder& builder = call.builder();
  const Order order = x.order();
  ValueId value = x.value(builder, order);
  // The op numbers its rows as samples, so with more rows two micro-batches would share draws.
  if (builder.type(value).shape[0] > builder.micro_batch()) {
    const int64_t rows = x.elements() % builder.micro_batch() == 0 ? builder.micro_batch() : 1;
    value = builder.apply(ops::reshape({rows, x.elements() / rows}), {value});
  }
  const OpPtr op = ops::dropout(static_cast<float>(share), call.random_key(purpose));
  return {builder, builder.apply(op, {value, builder.slot_info()}), x.shape(), order};
}

Rows dropout_rows() {
  return {
      {"dropout", import_dropout},
      {"native_dropout", import_dropout},
      {"feature_dropout", import_feature_dropout},
      {"alpha_dropout", [](const Call& call) { return import_alpha_dropout(call, false); }},
      {"feature_alpha_dropout", [](const Call& call) { return import_alpha_dropout(call, true); }}};
}

}  // namespace convoy::aten
