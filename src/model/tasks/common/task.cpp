#include "task.h"

#include <algorithm>
#include <cmath>

#include "convoy/ops/ops.h"
#include "optimizer.h"

namespace convoy {
namespace {

/// Gives the builder's phase a loss scale, and returns `seed` times that.
ValueId add_loss_scaling(Builder& builder, const OptimizerSpec& optimizer, ValueId seed) {
  constexpr kernels::LossScale start;
  Phase& phase = builder.phase();
  const VariableId id = builder.declare(
      {phase.name.empty() ? "loss_scale" : phase.name + "_loss_scale",
       {sizeof start / sizeof(float)},
       Variable::Role::state,
       [start](std::span<float> values) { std::memcpy(values.data(), &start, sizeof start); }});
  phase.loss_scaling = {id, static_cast<float>(1 - optimizer.beta1),
                        static_cast<float>(1 - optimizer.beta2)};
  return builder.apply(ops::multiply(), {seed, builder.program().read(id, {1})});
}

}  // namespace

std::string TaskBuilder::prefix_of(const NetworkSpec& network) const {
  return job.networks.size() > 1 ? network.name + '.' : "";
}

void TaskBuilder::use(Builder& builder, const NetworkSpec& network) {
  builder.use = {.prefix = prefix_of(network),
                 .optimizer = make_optimizer(network.optimizer),
                 .is_listed = builder.is_training() && listed_networks.insert(network.name).second};
}

NetworkOutput TaskBuilder::run(Builder& builder, NetworkSpec& network, ValueId input,
                               NetworkSetting setting) {
  setting.image_axes = data.image.size() - 1;
  const NetworkOutput output = add_network(builder, network, input, setting);
  builder.program().begin_layer("loss");
  return output;
}

void TaskBuilder::refuse_output(NetworkSpec& network, const std::string& problem) const {
  LayerSpec& last = network.layers.back();
  Section(last.table, fmt::format("layer '{}{}' ({})", prefix_of(network), last.name, last.type))
      .fail(problem);
}

void TaskBuilder::minimise(Builder& builder, ValueId loss, double weight,
                           const std::vector<const NetworkSpec*>& networks) {
  ops::fuse_softmax_tiles(builder.program());
  ops::fuse(builder.program());
  builder.program().begin_layer("loss");
  const OptimizerSpec& optimizer = networks[0]->optimizer;
  ValueId seed = builder.apply(ops::fill({1}, static_cast<float>(weight)), {});
  if (job.train.storage == DType::f16) seed = add_loss_scaling(builder, optimizer, seed);
  builder.add_gradients(loss, seed, networks.size() == 1 ? prefix_of(*networks[0]) : "");
  if (is_half(job.train.storage)) builder.mix_precision(job.train.storage);
  const auto is_trained = [&](const Contribution& contribution) {
    return graph.variables[contribution.variable].is_parameter();
  };
  if (std::ranges::none_of(builder.program().contributions(), is_trained)) {
    Tree last = networks[0]->layers.back().table;
    Section(last, fmt::format("[networks.{}]", networks[0]->name))
        .fail("the network has nothing to train; add a conv or dense layer that is not frozen");
  }

  Phase& phase = builder.phase();
  const bool is_critic = networks[0]->name == "discriminator";
  const auto limit =
      static_cast<float>(is_critic ? spec().adversary.value_or(AdversarySpec()).clip : 0);
  phase.max_gradient_norm = static_cast<float>(optimizer.clip_norm);
  // A divisor takes the weight's place.
  const auto scale = static_cast<float>(phase.divisor != no_variable ? 1 / weight : 1);
  phase.scalars_at = [optimizer, limit, scale, every = phase.every](int64_t step) {
    kernels::UpdateScalars scalars = update_scalars(optimizer, step, (step + 1) / every);
    scalars.weight_limit = limit;
    scalars.gradient_scale = scale;
    return scalars;
  };
  graph.phases.push_back(std::move(phase));
}

void TaskBuilder::finish(Builder& builder, ValueId loss, double terms_per_sample) {
  if (!builder.is_training()) {
    ops::fuse_softmax_tiles(builder.program());
    graph.eval_metrics = builder.phase().metrics;
    graph.eval = std::move(builder.program());
    return;
  }
  std::vector<const NetworkSpec*> networks;
  for (const NetworkSpec& network : job.networks) {
    if (network.name != "discriminator") networks.push_back(&network);
  }
  const auto terms = static_cast<float>(terms_per_sample * static_cast<double>(job.train.batch));
  // With a divisor any weight will do, and a power of two is exact. This one keeps sums in fp16's
  // range.
  const float weight =
      builder.phase().divisor == no_variable ? 1 / terms : std::ldexp(1.0F, -std::ilogb(terms));
  minimise(builder, loss, weight, networks);
}

std::string format_sample_of(const Builder& builder, ValueId value) {
  const Shape shape = builder.type(value).shape;
  return format_shape({shape.begin() + 1, shape.end()});
}

ValueId add_mean_loss(Builder& builder, ops::PointLossKind kind, ValueId x, ValueId targets,
                      float target) {
  const TensorType type = builder.type(x);
  const int64_t size = type.elements() / type.shape[0];
  ValueIds inputs{x, builder.labels()};
  if (targets != no_value) inputs.push_back(targets);
  return builder.apply(ops::point_loss(kind, 1.0F / static_cast<float>(size), target), inputs);
}

ValueId prediction_of(Builder& builder, const TaskBuilder& task, const NetworkOutput& output) {
  if (task.spec().loss != "bce" || output.value != output.logits) return output.value;
  return builder.apply(ops::sigmoid(), {output.logits});
}

Comparison compare(Builder& builder, const TaskBuilder& task, const NetworkOutput& output,
                   ValueId targets) {
  using Kind = ops::PointLossKind;
  const std::string& loss = task.spec().loss;
  const ValueId sum = loss == "bce"
                          ? add_mean_loss(builder, Kind::logistic, output.logits, targets)
                          : add_mean_loss(builder, loss == "l1" ? Kind::absolute : Kind::square,
                                          output.value, targets);
  return {sum, prediction_of(builder, task, output)};
}

}  // namespace convoy
