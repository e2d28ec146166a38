// The norms. None of their rows gives the saved means and deviations that some forms also return.
#include <limits>

#include "import/composed.h"
#include "import/idioms.h"
#include "layers.h"

namespace convoy::aten {
namespace {

float read_norm_eps(const Call& call, double usual = 1e-5) {
  return static_cast<float>(call.real("eps", usual));
}

/// The weight or the bias, for which `neutral` stands in if the norm has none.
Tensor affine_or(const Call& call, const char* name, const Shape& shape, double neutral) {
  return call.has(name) ? call.tensor(name) : full(shape, neutral);
}

/// x, the weight and the bias of a norm of channels.
ValueIds channel_norm_inputs(const Call& call, const Tensor& x) {
  Builder& builder = call.builder();
  const int64_t channels = x.size(1);
  return {x.value(builder, channels_last(x.rank())),
          channel_vector(builder, affine_or(call, "weight", {channels}, 1), channels),
          channel_vector(builder, affine_or(call, "bias", {channels}, 0), channels)};
}

/// Whether a norm that was exported to use its input's statistics does so in this pass.
bool uses_own_statistics(const Call& call, bool as_exported) {
  return !call.has("running_mean") || (call.trains(as_exported) && !call.is_frozen());
}

Tensor normalise_by_running_statistics(const Call& call, const Tensor& x) {
  Builder& builder = call.builder();
  ValueIds inputs = channel_norm_inputs(call, x);
  for (const char* name : {"running_mean", "running_var"}) {
    inputs.push_back(channel_vector(builder, call.tensor(name), x.size(1)));
  }
  const ValueId y = builder.apply(ops::batch_norm_with_statistics(read_norm_eps(call)), inputs);
  // Statistics that do not follow the data may do nothing to tame it.
  if ((builder.is_training() || call.is_frozen()) && !builder.is_bounded(inputs[0])) {
    builder.mark_unbounded(y);
  }
  return from_channels_last(builder, y);
}

bool moves_running_statistics(const Call& call) {
  return call.has("running_mean") && call.builder().is_training();
}

/// Moves the running statistics by a mean and a biased variance, each of `count` values.
void move_running_statistics(const Call& call, ValueId mean, ValueId variance, int64_t count) {
  Builder& builder = call.builder();
  const StatisticRates rates(call.real("momentum"), count, builder.slots());
  const auto move = [&](const char* name, double take, ValueId observed) {
    const Tensor buffer = call.tensor(name);
    if (buffer.shape() != builder.type(observed).shape) {
      throw InputError("its {} of {} does not suit its input", name, format_shape(buffer.shape()));
    }
    builder.observe(call.statistic(buffer, rates.keep, take), observed);
  };
  move("running_mean", rates.take_mean, mean);
  move("running_var", rates.take_variance, variance);
}

Tensor apply_batch_norm(const Call& call, bool training) {
  Builder& builder = call.builder();
  const Tensor x = call.tensor("input");
  if (!uses_own_statistics(call, training)) return normalise_by_running_statistics(call, x);
  const ValueIds outputs = builder.program().apply_all(ops::batch_norm(read_norm_eps(call)),
                                                       channel_norm_inputs(call, x));
  if (moves_running_statistics(call)) {
    move_running_statistics(call, outputs[1], outputs[2], x.elements() / x.size(1));
  }
  return from_channels_last(builder, outputs[0]);
}

Results import_batch_norm(const Call& call) {
  return apply_batch_norm(call, call.flag("training", false));
}

/// Its last two results replace the buffers. Those are statistics, which move once the step ends,
/// so the results are the buffers as they are.
Results import_functional_batch_norm(const Call& call) {
  const Tensor y = apply_batch_norm(call, call.flag("training"));
  Tensors results{y, full({0}, 0), full({0}, 0), call.tensor("running_mean"),
                  call.tensor("running_var")};
  if (!call.flag("training")) return results;
  // What PyTorch saves for its backward pass. The importer drops it unless something reads it.
  const Tensor x = detach(call.tensor("input"));
  const AxisList axes = filtered(plain_order(x.rank()), [](int64_t axis) { return axis != 1; });
  const Tensor centre = mean(x, axes, true);
  results[1] = flatten(centre);
  results[2] = pow(mean(pow(x - centre, 2), axes) + call.real("eps"), -0.5);
  return results;
}

Results import_instance_norm(const Call& call) {
  Builder& builder = call.builder();
  const Tensor x = call.tensor("input");
  if (!uses_own_statistics(call, call.flag("use_input_stats"))) {
    return normalise_by_running_statistics(call, x);
  }
  const Shape sets{x.size(0), x.size(1)};
  const ValueIds outputs =
      builder.program().apply_all(ops::instance_norm(read_norm_eps(call)),
                                  {x.value(builder, channels_last(x.rank())),
                                   expand(affine_or(call, "weight", sets, 1), sets).value(builder),
                                   expand(affine_or(call, "bias", sets, 0), sets).value(builder)});
  const Tensor y = from_channels_last(builder, outputs[0]);
  if (!moves_running_statistics(call)) return y;
  const OpPtr average = ops::sum_rows(1 / static_cast<float>(sets[0]));
  const ValueId mean = builder.apply(average, {outputs[1]});
  const ValueId variance = builder.apply(average, {outputs[2]});
  move_running_statistics(call, mean, variance, x.elements() / element_count(sets));
  return y;
}

Results import_group_norm(const Call& call) {
  const Tensor x = call.tensor("input");
  const int64_t groups = call.integer(call.has("group") ? "group" : "num_groups");
  if (groups < 1 || x.size(1) % groups != 0) {
    throw InputError("its {} groups do not divide its {} channels", groups, x.size(1));
  }
  const OpPtr op = ops::group_norm(groups, read_norm_eps(call));
  return from_channels_last(call.builder(), call.builder().apply(op, channel_norm_inputs(call, x)));
}

/// Applies a norm of the last axis to the axes of `normalized_shape`, taken as one.
Tensor normalise_last_axes(const Call& call, const OpPtr& op) {
  Builder& builder = call.builder();
  const Tensor x = call.tensor("input");
  const Shape normalised = call.integers("normalized_shape", Shape{x.size(-1)});
  const int64_t width = element_count(normalised);
  Shape shape = x.shape();
  shape.resize(x.axis(-std::ssize(normalised)));
  if (!std::ranges::equal(normalised, std::span(x.shape()).subspan(shape.size()))) {
    throw InputError("{} does not end in {}", format_shape(x.shape()), format_shape(normalised));
  }
  if (width > INT32_MAX) throw InputError("it normalises over more than {} values", INT32_MAX);
  shape.push_back(width);
  const Tensor rows = reshape(x, shape);
  const Order order = features_last(rows);
  ValueIds inputs{rows.value(builder, order),
                  reshape(affine_or(call, "weight", {width}, 1), {width}).value(builder)};
  if (call.has("bias")) inputs.push_back(reshape(call.tensor("bias"), {width}).value(builder));
  return reshape(Tensor(builder, builder.apply(op, inputs), shape, order), x.shape());
}

Results import_layer_norm(const Call& call) {
  return normalise_last_axes(call, ops::layer_norm(read_norm_eps(call)));
}

Results import_rms_norm(const Call& call) {
  const float eps = read_norm_eps(call, std::numeric_limits<float>::epsilon());
  return normalise_last_axes(call, ops::rms_norm(eps));
}

/// g v / |v|, with a norm for each position along `dim`. A `dim` of -1 stands for a single norm.
Results import_weight_norm(const Call& call) {
  const Tensor v = call.tensor("v");
  const int64_t dim = call.integer("dim", 0);
  AxisList others = plain_order(v.rank());
  if (dim != -1) std::erase(others, static_cast<int64_t>(v.axis(dim)));
  return v * (call.tensor("g") / (others.empty() ? abs(v) : vector_norm(v, 2, others, true)));
}

}  // namespace

Rows norm_rows() {
  return {{"batch_norm", import_batch_norm},
          {"native_batch_norm", import_batch_norm},
          {"_native_batch_norm_legit", import_batch_norm},
          {"_native_batch_norm_legit_no_training", import_batch_norm},
          {"_native_batch_norm_legit_functional", import_functional_batch_norm},
          {"instance_norm", import_instance_norm},
          {"group_norm", import_group_norm},
          {"native_group_norm", import_group_norm},
          {"layer_norm", import_layer_norm},
          {"native_layer_norm", import_layer_norm},
          {"rms_norm", import_rms_norm},
          {rms_norm_op, import_rms_norm},
          {"_weight_norm", import_weight_norm}};
}

}  // namespace convoy::aten
