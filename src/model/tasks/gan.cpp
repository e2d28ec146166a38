// A generative adversarial network. With `conditional`, both networks have the side input "label".
#include "common/adversary.h"
#include "common/averaging.h"
#include "common/pictures.h"
#include "convoy/ops/sequences.h"
#include "erasing.h"

namespace convoy::tasks::gan {
namespace {

TaskSpec read(TaskKeys& keys) {
  const Adversary checked(keys, "loss");
  const bool is_conditional = keys.flag("conditional", false);
  keys.real("average", unit_range, 0);  // A GAN's resolved job always has the key.
  std::vector<SideInput> label;
  if (is_conditional) label.push_back({.name = "label"});
  // A generator's loss says how it fares against its discriminator, not how good it is.
  return {.networks = {{"generator", label}, {"discriminator", label}},
          .has_optimizer_per_network = true,
          .content = {.kind = is_conditional ? RowContent::Kind::label : RowContent::Kind::nothing},
          .makes_images = true,
          .default_metric = keys.has("features") ? "frechet_distance" : "none",
          .data_keys = {"conditional"}};
}

/// Gives the labels as one-hot vectors, if the networks take them.
NetworkInputs add_condition(Builder& builder, TaskBuilder& task) {
  Section keys = task.keys();
  if (!keys.flag("conditional", false)) {
    if (keys.has("classes")) keys.fail_at("classes", "'classes' needs conditional = true");
    return {};
  }
  const int64_t known = task.data.classes;
  if (known == 0 && !keys.has("classes")) {
    keys.fail_at("conditional",
                 "the dataset does not say how many classes it has; add classes = N");
  }
  task.label_limit = task.graph.scoring.conditions =
      keys.integer("classes", {static_cast<double>(std::max<int64_t>(known, 1)), 1e6}, known);
  return {{"label", builder.apply(ops::one_hot(task.label_limit), {builder.labels()})}};
}

/// From here on the builder uses the running average of the generator, if the task has one.
/// Unlike other tasks' averages it has no warm-up, and files hold it beside the generator.
void use_average(Builder& builder, TaskBuilder& task) {
  const double decay = read_average(task.keys());
  if (decay == 0) return;
  const std::string own = builder.use.prefix;
  const std::string prefix = "generator_average.";
  builder.use.prefix = prefix;
  builder.use.adapt = [=, &graph = task.graph](Variable& variable) {
    if (graph.phases.empty()) return;  // It is only read.
    make_average(graph, variable, graph.find_variable(own + variable.name.substr(prefix.size())),
                 decay);
  };
}

/// The builder must be using the generator.
Contest generate(Builder& builder, TaskBuilder& task, const char* purpose) {
  if (!builder.is_training()) use_average(builder, task);
  builder.program().begin_layer("input");
  const int64_t usual = task.network(generator_network).input_width().value_or(100);
  const Shape shape{task.graph.micro_batch, task.keys().integer("latents", positive_count, usual)};
  const ValueId noise =
      builder.apply(ops::normal_noise(shape, builder.random_key(purpose)), {builder.slot_info()});
  const NetworkInputs condition = add_condition(builder, task);
  NetworkInputs inputs = condition;
  inputs["input"] = noise;
  return {.fake = task.apply(builder, generator_network, inputs).value, .side_inputs = condition};
}

void add_real_images(Builder& builder, TaskBuilder& task, Contest& contest) {
  refuse_erasing(task.job, "the generator would learn to draw the holes");
  contest.real = task.images(builder);
  require_images_like(builder, task, generator_network, contest.fake, contest.real);
}

void build(TaskBuilder& task, Mode mode) {
  const Adversary adversary(task.keys(), "loss");
  if (mode == Mode::train) {
    Builder first = task.new_builder(mode);
    task.use(first, generator_network);
    Contest contest = generate(first, task, "noise");
    add_real_images(first, task, contest);
    adversary.train(first, task, contest);
  }
  Builder builder = task.new_builder(mode);
  task.use(builder, generator_network);
  adversary.follow(builder);
  Contest contest = generate(builder, task, mode == Mode::train ? "noise" : "eval/noise");
  const ValueId loss = builder.metric({"loss"}, adversary.generator_loss(builder, task, contest));
  if (mode == Mode::eval) {
    add_real_images(builder, task, contest);
    adversary.discriminator_loss(builder, task, contest);
    if (task.features != nullptr) score_sets(builder, task, contest.fake, contest.real);
  }
  task.finish(builder, loss);
}

void sample(TaskBuilder& task, Builder& builder) {
  task.use(builder, generator_network);
  show(builder, task, {generate(builder, task, "sample/noise").fake});
}

/// The generator starts from a few pixels, and both networks get a block for each doubling.
void fit(TemplateDraft& draft) {
  draft.crop_to_multiple(4);
  int64_t blocks = 1;
  const auto can_halve = [&](int64_t side) { return side >= 8 && side % 2 == 0; };
  while (std::ranges::all_of(draft.sides_over(2 << blocks), can_halve)) ++blocks;
  draft.layers(generator_network)[0].set("kernel", per_axis_value(draft.sides_over(2 << blocks)));
  if (blocks > 1) {
    draft.first_of_type(generator_network, "up").set("repeat", blocks);
    draft.first_of_type(discriminator_network, "down").set("repeat", blocks);
  }
  draft.end_in_images(generator_network);
}

}  // namespace

TaskType type() {
  const std::vector<std::string> keys{"loss",        "latents", "clip",    "critic_steps",
                                      "conditional", "classes", "features"};
  return {keys, read, build, nullptr, sample, fit};
}

}  // namespace convoy::tasks::gan
