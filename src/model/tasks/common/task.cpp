#include "task.h"

#include <algorithm>
#include <cmath>

#include "averaging.h"
#include "feature_inputs.h"
#include "optimizer.h"
#include "task_list.h"

namespace convoy {
namespace {

/// Gives the builder's phase a loss scale, and returns `seed` times that.
ValueId add_loss_scaling(Builder& builder, kernels::OptimizerSetup::Betas betas, ValueId seed) {
  constexpr kernels::LossScale start;
  Phase& phase = builder.phase();
  const VariableId id = builder.declare(
      {phase.name.empty() ? "loss_scale" : phase.name + "_loss_scale",
       {sizeof start / sizeof(float)},
       Variable::Role::state,
       [start](std::span<float> values) { std::memcpy(values.data(), &start, sizeof start); }});
  phase.loss_scaling = {id, static_cast<float>(1 - betas.first),
                        static_cast<float>(1 - betas.second)};
  return builder.apply(ops::multiply(), {seed, builder.program().read(id, {1})});
}

FeatureSpec read_features(Section& task, const Path& folder) {
  const std::string origin = task.raw("features").origin;
  if (!task.has("features", Tree::Kind::table)) {
    task.text("features");
    task.table().set("features", Tree::table({{"weights", task.raw("features")}})).origin = origin;
  }
  Section features = task.section("features");
  features.allow({"weights", "job", "layer", "size"});
  FeatureSpec spec{.weights = read_path(features, "weights", folder), .origin = origin};
  if (features.has("job")) spec.job = read_path(features, "job", folder);
  if (features.has("layer", Tree::Kind::integer)) {
    spec.layer = fmt::to_string(features.integer("layer", any_count));
  } else if (features.has("layer")) {
    spec.layer = features.text("layer");
  }
  if (features.has("size")) spec.size = features.integers("size", {1, 4096});
  return spec;
}

}  // namespace

const std::map<std::string, TaskType>& task_types() {
#define CONVOY_TASK_ROW(name) {#name, tasks::name::type()},
  static const std::map<std::string, TaskType> types{CONVOY_FOR_EACH_TASK(CONVOY_TASK_ROW)};
  return types;
}

TaskSpec read_task(TaskKeys keys, const Path& folder) {
  KeysByChoice choices;
  for (const auto& [name, type] : task_types()) choices[name] = type.keys;
  const std::string name = keys.choose("type", choices, default_task);
  choices[name].insert(choices[name].end(), {"type", "average"});
  keys.allow(choices[name]);
  TaskSpec spec = task_types().at(name).read(keys);
  spec.type = name;
  read_average(keys);
  if (keys.has("features")) spec.features = read_features(keys, folder);
  return spec;
}

TaskBuilder::TaskBuilder(Graph& own_graph, JobSpec& own_job, const DataShape& shape,
                         const FeatureNetwork* classifier)
    : graph(own_graph), job(own_job), data(shape), features(classifier) {
  refuse_what_needs_images(job, data);
  for (NetworkSpec& spec : job.networks) networks_.push_back(open_network(spec));
}

std::string TaskBuilder::prefix_of(size_t network) const {
  return networks_.size() > 1 ? job.networks[network].name + '.' : "";
}

void TaskBuilder::use(Builder& builder, size_t network) {
  const OptimizerSpec& optimizer = job.networks.at(network).optimizer;
  builder.use = {.prefix = prefix_of(network),
                 .optimizer = make_optimizer(optimizer.type, optimizer.table),
                 .is_listed = builder.is_training() && listed_.insert(network).second};
}

NetworkOutput TaskBuilder::apply(Builder& builder, size_t network, const NetworkInputs& inputs,
                                 NetworkSetting setting) {
  setting.image_axes = data.image.size() - 1;
  setting.scores_classes = setting.ends_in_softmax || job.task.prediction == PredictionKind::mask;
  NetworkOutput output = networks_[network]->apply(builder, inputs, setting);
  builder.program().begin_layer("loss");
  return output;
}

NetworkOutput TaskBuilder::run(Builder& builder, size_t network, ValueId input,
                               const NetworkSetting& setting) {
  use(builder, network);
  return apply(builder, network, {{"input", input}}, setting);
}

void TaskBuilder::group_parameters_of(const std::vector<size_t>& networks) {
  std::vector<NamedLayer> layers;
  for (const size_t network : networks) {
    const std::string prefix = prefix_of(network);
    for (const NamedLayer& layer : networks_[network]->layers()) {
      layers.push_back({prefix + layer.name, prefix + layer.stage, layer.type});
    }
  }
  group_parameters(graph.variables, layers, job.networks[networks[0]].optimizer);
}

void TaskBuilder::minimise(Builder& builder, ValueId loss, double weight,
                           const std::vector<size_t>& networks, double weight_limit) {
  trained_.insert(networks.begin(), networks.end());
  group_parameters_of(networks);
  ops::fuse_softmax_tiles(builder.program());
  ops::fuse(builder.program());
  builder.program().begin_layer("loss");
  OptimizerSpec& optimizer = job.networks[networks[0]].optimizer;
  const auto betas = read_optimizer_keys(optimizer.type, {optimizer.table, "[optimizer]"});
  ValueId seed = builder.apply(ops::fill({1}, static_cast<float>(weight)), {});
  if (job.train.storage == DType::f16) seed = add_loss_scaling(builder, betas, seed);
  builder.add_gradients(loss, seed, networks.size() == 1 ? prefix_of(networks[0]) : "");
  ops::fuse_views(builder.program());
  if (is_half(job.train.storage)) builder.mix_precision(job.train.storage);
  const auto is_trained = [&](const Contribution& contribution) {
    return graph.variables[contribution.variable].is_parameter();
  };
  if (std::ranges::none_of(builder.program().contributions(), is_trained)) {
    const NetworkSpec& network = job.networks[networks[0]];
    refuse_output(networks[0], "the network '{}' has nothing to train; {}", network.name,
                  network.module
                      ? "its output must depend on a parameter that requires a "
                        "gradient, and that the job does not freeze. A plain export of a reentrant "
                        "checkpoint loses all gradients, which convoy.save_module keeps"
                      : "add a conv or dense layer that is not frozen");
  }

  Phase& phase = builder.phase();
  phase.max_gradient_norm = static_cast<float>(optimizer.clip_norm);
  // A divisor takes the weight's place.
  const auto scale = static_cast<float>(phase.divisor != no_variable ? 1 / weight : 1);
  phase.scalars_at = [optimizer, betas, weight_limit, scale, every = phase.every](int64_t step) {
    // Schedules go by the job's steps, and bias corrections by this optimizer's updates.
    const int64_t update = (step + 1) / every;
    return kernels::UpdateScalars{
        .lr = static_cast<float>(learning_rate(optimizer, step)),
        .first_correction = static_cast<float>(1 - std::pow(betas.first, update)),
        .second_correction = static_cast<float>(std::sqrt(1 - std::pow(betas.second, update))),
        .gradient_scale = scale,
        .weight_limit = static_cast<float>(weight_limit),
        .is_first_step = update == 1 ? 1 : 0};
  };
  graph.phases.push_back(std::move(phase));
}

void TaskBuilder::finish(Builder& builder, ValueId loss, double terms_per_sample) {
  if (!builder.is_training()) {
    ops::fuse_softmax_tiles(builder.program());
    ops::fuse_views(builder.program());
    graph.eval_metrics = builder.phase().metrics;
    graph.eval = std::move(builder.program());
    return;
  }
  std::vector<size_t> networks;
  for (size_t network = 0; network < networks_.size(); ++network) {
    if (!trained_.contains(network)) networks.push_back(network);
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
                      float target, float delta) {
  const TensorType type = builder.type(x);
  const int64_t size = type.elements() / type.shape[0];
  ValueIds inputs{x, builder.labels()};
  if (targets != no_value) inputs.push_back(targets);
  return builder.apply(ops::point_loss(kind, 1.0F / static_cast<float>(size), target, delta),
                       inputs);
}

bool read_point_loss(Section& keys, const char* fallback) {
  const std::string loss = keys.choice("loss", {"l1", "l2", "huber", "bce"}, fallback);
  if (loss == "huber") {
    keys.real("delta", {1e-30, 1e30}, 1);
  } else if (keys.has("delta")) {
    keys.fail_at("delta", "'delta' belongs to the Huber loss; remove it, or set loss = \"huber\"");
  }
  return loss == "bce";
}

ValueId prediction_of(Builder& builder, TaskBuilder& task, const NetworkOutput& output) {
  if (task.keys().text("loss") != "bce" || output.value != output.logits) return output.value;
  return builder.apply(ops::sigmoid(), {output.logits});
}

Comparison compare(Builder& builder, TaskBuilder& task, const NetworkOutput& output,
                   ValueId targets) {
  using Kind = ops::PointLossKind;
  static const std::map<std::string, Kind> kinds{{"l1", Kind::absolute},
                                                 {"l2", Kind::square},
                                                 {"huber", Kind::huber},
                                                 {"bce", Kind::logistic}};
  const Kind kind = kinds.at(task.keys().text("loss"));
  const auto delta = static_cast<float>(task.keys().table().real_or("delta", 1));
  const ValueId x = kind == Kind::logistic ? output.logits : output.value;
  const ValueId sum = add_mean_loss(builder, kind, x, targets, 0, delta);
  return {sum, prediction_of(builder, task, output)};
}

}  // namespace convoy
