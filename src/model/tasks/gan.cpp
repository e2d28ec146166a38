#include "convoy/model/images.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/sequences.h"
#include "convoy/ops/update_rules.h"
#include "tasks/common/adversary.h"
#include "tasks/common/pictures.h"

namespace convoy {
namespace {

/// The labels as one-hot vectors, or no_value.
ValueId add_condition(Builder& builder, TaskBuilder& task) {
  Section keys = task.keys();
  if (!task.spec().conditional) {
    if (keys.has("classes")) keys.fail_at("classes", "'classes' needs conditional = true");
    return no_value;
  }
  const int64_t known = task.data.classes;
  if (known == 0 && !keys.has("classes")) {
    keys.fail_at("conditional",
                 "the dataset does not say how many classes it has; add classes = N");
  }
  task.label_limit = task.graph.scoring.conditions =
      keys.integer("classes", {static_cast<double>(std::max<int64_t>(known, 1)), 1e6}, known);
  return builder.apply(ops::one_hot(task.label_limit), {builder.labels()});
}

/// From here on the builder uses the running average of the generator, if the task has one.
void use_average(Builder& builder, TaskBuilder& task) {
  const double decay = task.spec().average;
  if (decay == 0) return;
  const std::string own = builder.use.prefix;
  const std::string prefix = task.main_network().name + "_average.";
  builder.use.prefix = prefix;
  builder.use.adapt = [=, &graph = task.graph](Variable& variable) {
    if (graph.phases.empty()) return;  // It is only read.
    variable.source = graph.find_variable(own + variable.name.substr(prefix.size()));
    variable.role = Variable::Role::average;
    variable.initialise = graph.variables.at(variable.source).initialise;
    variable.rule = ops::moving_average(decay);
    graph.phases.back().averages.push_back(static_cast<VariableId>(graph.variables.size()));
  };
}

/// The builder must be using the generator.
Contest generate(Builder& builder, TaskBuilder& task, const char* purpose) {
  if (!builder.is_training()) use_average(builder, task);
  builder.program().begin_layer("input");
  const Shape shape{task.graph.micro_batch, task.keys().integer("latents", positive_count, 100)};
  ValueId input =
      builder.apply(ops::normal_noise(shape, builder.random_key(purpose)), {builder.slot_info()});
  Contest contest{.condition = add_condition(builder, task)};
  if (contest.condition != no_value) input = join_vector(builder, input, contest.condition);
  contest.fake = task.run(builder, task.main_network(), input).value;
  return contest;
}

void add_real_images(Builder& builder, TaskBuilder& task, Contest& contest) {
  contest.real = add_images(builder, task.job, task.data);
  require_images_like(builder, task, task.main_network(), contest.fake, contest.real);
}

}  // namespace

void add_gan(TaskBuilder& task, Mode mode) {
  if (mode == Mode::train) {
    Builder first = task.new_builder(mode);
    task.use(first, task.main_network());
    Contest contest = generate(first, task, "noise");
    add_real_images(first, task, contest);
    train_discriminator(first, task, contest);
  }
  Builder builder = new_generator_builder(task, mode);
  Contest contest = generate(builder, task, mode == Mode::train ? "noise" : "eval/noise");
  const ValueId loss = builder.metric({"loss"}, add_generator_loss(builder, task, contest));
  if (mode == Mode::eval) {
    add_real_images(builder, task, contest);
    add_discriminator_loss(builder, task, contest);
    if (task.features != nullptr) score_sets(builder, task, contest.fake, contest.real);
  }
  task.finish(builder, loss);
}

void sample_gan(TaskBuilder& task, Builder& builder) {
  task.use(builder, task.main_network());
  show(builder, task, {generate(builder, task, "sample/noise").fake});
}

}  // namespace convoy
