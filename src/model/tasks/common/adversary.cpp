#include "adversary.h"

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

Terms terms_of(const std::string& loss) {
  using Kind = ops::PointLossKind;
  if (loss == "least_squares")
    return {{Kind::square, 1}, {Kind::square, 0}, {Kind::square, 1}, 0.5F};
  if (loss == "hinge") return {{Kind::hinge, 1}, {Kind::hinge, -1}, {Kind::linear, 1}};
  if (loss == "wasserstein") return {{Kind::linear, 1}, {Kind::linear, -1}, {Kind::linear, 1}};
  // The generator's is the form that does not saturate.
  return {{Kind::logistic, 1}, {Kind::logistic, 0}, {Kind::logistic, 1}};
}

ValueId add_term(Builder& builder, TaskBuilder& task, const Term& term, ValueId images,
                 NetworkInputs inputs, const char* pass) {
  task.use(builder, discriminator_network);
  builder.use.pass = pass;
  inputs["input"] = images;
  const NetworkOutput scores = task.apply(builder, discriminator_network, inputs);
  const bool has_sigmoid = scores.value != scores.logits;
  if (has_sigmoid &&
      (term.kind == ops::PointLossKind::hinge || term.kind == ops::PointLossKind::linear)) {
    task.refuse_output(
        discriminator_network,
        "the hinge and wasserstein losses need unbounded scores; remove the sigmoid");
  }
  const ValueId x = term.kind == ops::PointLossKind::logistic ? scores.logits : scores.value;
  return add_mean_loss(builder, term.kind, x, no_value, term.target);
}

}  // namespace

Adversary::Adversary(Section keys, const char* loss_key)
    : loss_(
          keys.choice(loss_key, {"standard", "least_squares", "hinge", "wasserstein"}, "standard")),
      critic_steps_(keys.integer("critic_steps", {1, 1000}, 1)) {
  if (loss_ == "wasserstein") {
    clip_ = keys.real("clip", {1e-9, 1e9}, 0.01);
  } else if (keys.has("clip")) {
    keys.fail_at(
        "clip",
        "'clip' bounds a Wasserstein critic's weights; remove it, or set {} = \"wasserstein\"",
        loss_key);
  }
}

ValueId Adversary::discriminator_loss(Builder& builder, TaskBuilder& task,
                                      const Contest& contest) const {
  const Terms terms = terms_of(loss_);
  const ValueId real =
      add_term(builder, task, terms.real, contest.real, contest.side_inputs, "/real");
  const ValueId fake =
      add_term(builder, task, terms.fake, contest.fake, contest.side_inputs, "/fake");
  return builder.metric({"discriminator_loss"},
                        builder.apply(ops::weighted_sum(terms.weight, terms.weight), {real, fake}));
}

ValueId Adversary::generator_loss(Builder& builder, TaskBuilder& task,
                                  const Contest& contest) const {
  const Terms terms = terms_of(loss_);
  const ValueId loss =
      add_term(builder, task, terms.generator, contest.fake, contest.side_inputs, "");
  return builder.apply(ops::scale(terms.weight), {loss});
}

void Adversary::train(Builder& builder, TaskBuilder& task, const Contest& contest) const {
  builder.phase().name = "discriminator";
  task.minimise(builder, discriminator_loss(builder, task, contest),
                1 / static_cast<double>(task.job.train.batch), {discriminator_network}, clip_);
}

void Adversary::follow(Builder& builder) const {
  builder.phase().every = critic_steps_;
  builder.use.moves_statistics = false;  // The first phase has moved them.
}

}  // namespace convoy
