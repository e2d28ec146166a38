#include "adversary.h"

#include "convoy/ops/ops.h"

namespace convoy {
namespace {

/// One term of a loss: weight * kind(score, target).
struct Term {
  ops::PointLossKind kind;
  float target;
};

struct Terms {
  Term real;
  Term fake;
  Term generator;
  float weight = 1;
};

Terms terms_of(const TaskBuilder& task) {
  using Kind = ops::PointLossKind;
  const std::string loss = task.spec().adversary.value_or(AdversarySpec()).loss;
  if (loss == "least_squares")
    return {{Kind::square, 1}, {Kind::square, 0}, {Kind::square, 1}, 0.5F};
  if (loss == "hinge") return {{Kind::hinge, 1}, {Kind::hinge, -1}, {Kind::linear, 1}};
  if (loss == "wasserstein") return {{Kind::linear, 1}, {Kind::linear, -1}, {Kind::linear, 1}};
  // The generator's is the form that does not saturate.
  return {{Kind::logistic, 1}, {Kind::logistic, 0}, {Kind::logistic, 1}};
}

ValueId add_term(Builder& builder, TaskBuilder& task, const Term& term, ValueId images,
                 ValueId condition, const char* pass) {
  NetworkSpec& discriminator = task.job.networks.back();
  task.use(builder, discriminator);
  builder.use.pass = pass;
  if (condition != no_value) images = join_vector(builder, images, condition);
  const NetworkOutput scores = task.run(builder, discriminator, images);
  const bool has_sigmoid = scores.value != scores.logits;
  if (has_sigmoid &&
      (term.kind == ops::PointLossKind::hinge || term.kind == ops::PointLossKind::linear)) {
    task.refuse_output(discriminator, "this loss needs scores without bounds; remove the sigmoid");
  }
  const ValueId x = term.kind == ops::PointLossKind::logistic ? scores.logits : scores.value;
  return add_mean_loss(builder, term.kind, x, no_value, term.target);
}

}  // namespace

ValueId add_discriminator_loss(Builder& builder, TaskBuilder& task, const Contest& contest) {
  const Terms terms = terms_of(task);
  const ValueId real =
      add_term(builder, task, terms.real, contest.real, contest.condition, "/real");
  const ValueId fake =
      add_term(builder, task, terms.fake, contest.fake, contest.condition, "/fake");
  return builder.metric({"discriminator_loss"},
                        builder.apply(ops::weighted_sum(terms.weight, terms.weight), {real, fake}));
}

ValueId add_generator_loss(Builder& builder, TaskBuilder& task, const Contest& contest) {
  const Terms terms = terms_of(task);
  const ValueId loss =
      add_term(builder, task, terms.generator, contest.fake, contest.condition, "");
  return builder.apply(ops::scale(terms.weight), {loss});
}

void train_discriminator(Builder& builder, TaskBuilder& task, const Contest& contest) {
  builder.phase().name = "discriminator";
  task.minimise(builder, add_discriminator_loss(builder, task, contest),
                1 / static_cast<double>(task.job.train.batch), {&task.job.networks.back()});
}

Builder new_generator_builder(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  task.use(builder, task.main_network());
  if (const auto& adversary = task.spec().adversary) {
    builder.phase().every = adversary->critic_steps;
    builder.use.moves_statistics = false;  // The first phase has.
  }
  return builder;
}

}  // namespace convoy
