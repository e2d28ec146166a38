// The ops that draw noise. The numbers are convoy's: they follow from the seed, the node, the step,
// the sample and the element.
#include "convoy/base/error.h"
#include "import/composed.h"

namespace convoy::aten {
namespace {

/// Each sample draws its own part. A tensor that does not start with the batch is drawn by the
/// micro-batch's first sample.
Tensor drawn_noise(const Call& c, OpPtr (*make_op)(const Shape&, uint64_t), const Tensor& like) {
  if (like.elements() == 0) return full(like.shape(), 0);
  const bool has_batch = like.rank() > 0 && like.size(0) % c.batch_size() == 0;
  const int64_t samples = has_batch ? c.batch_size() : 1;
  // In the order of its model, the noise can be added to that without a copy.
  const Order order = has_batch && like.order()[0] == 0 ? like.order() : plain_order(like.rank());
  Builder& builder = c.builder();
  const OpPtr op = make_op({samples, like.elements() / samples}, c.random_key());
  return {builder, builder.apply(op, {builder.slot_info()}), like.shape(), order};
}

Tensor uniform_like(const Call& c, const Tensor& like) {
  return drawn_noise(c, ops::uniform_noise, like);
}

/// With a rate of 1. It is never 0, since its logarithm gives Gumbel noise.
Tensor exponential_like(const Call& c, const Tensor& like) {
  return -map(ops::log1p(), {-clamp_min(uniform_like(c, like), 0x1p-25)});
}

/// The row of an op that draws a tensor like the one that model_of() gives. No gradient passes.
Row drawing(std::string op, Tensor (*model_of)(const Call&),
            Tensor (*draw)(const Call&, const Tensor& like)) {
  const auto apply = [=](const Call& c) {
    const Tensor like = model_of(c);
    if (c.is_check()) return c.stored_draw(like.shape(), c.result_scalar());
    return to(draw(c, like), c.result_scalar());
  };
  return {std::move(op), apply, Row::Kind::random};
}

/// A tensor of the result's shape.
Tensor model_of_draw(const Call& c) {
  if (c.has("size")) return full(c.integers("size"), 0);
  if (c.has("n")) return full({c.integer("n")}, 0);
  if (c.has("self")) return c.tensor("self");
  return full(broadcast_shape({c.tensor("mean"), c.has("std") ? c.tensor("std") : 1}), 0);
}

Tensor drawn_uniform(const Call& c, const Tensor& like) {
  const double low = c.real("from", 0);
  const Tensor offset = scaled(uniform_like(c, like), c.real("to", 1) - low);
  return low == 0 ? offset : offset + low;
}

Tensor drawn_normal(const Call& c, const Tensor& like) {
  Tensor y = drawn_noise(c, ops::normal_noise, like);
  if (c.has("std")) y = y * detach(c.tensor("std"));
  return c.has("mean") ? y + detach(c.tensor("mean")) : y;
}

Tensor drawn_integers(const Call& c, const Tensor& like) {
  const double low = c.real("low", 0);
  const double high = c.real("high");
  if (std::max({-low, high, high - low}) > 0x1p24) {
    throw InputError("convoy draws integers of at most 24 bits, but the range is {} to {}", low,
                     high);
  }
  return floor(uniform_like(c, like) * (high - low)) + low;
}

Tensor drawn_bernoulli(const Call& c, const Tensor& like) {
  const Tensor own = c.node().op.ends_with('_') || c.node().overload == "p" ? 0.5 : like;
  const Tensor probability = widened(c.has("p") ? c.tensor("p") : own);
  return uniform_like(c, like) < probability;
}

Tensor model_of_choices(const Call& c) {
  Shape shape = c.tensor("self").shape();
  shape[c.tensor("self").axis(-1)] = positive_integer(c, "num_samples");
  return full(shape, 0);
}

/// The classes race each other, at speeds in proportion to their weights.
Tensor drawn_choices(const Call& c, const Tensor& like) {
  const Tensor weights = widened(detach(c.tensor("self")));
  const auto winners = [&](const Tensor& speeds, int64_t count) {
    const Tensor times = exponential_like(c, speeds) / speeds;
    return slice(argsort(c.builder(), times, -1, false), -1, {0, count});
  };
  if (!c.flag("replacement", false)) return winners(weights, like.size(-1));
  Shape races = like.shape();
  races.push_back(weights.size(-1));
  return squeeze(winners(expand(unsqueeze(weights, -2), races), 1), {-1});
}

}  // namespace

Rows random_rows() {
  using C = const Call&;
  using T = const Tensor&;
  const Rows rows{
      drawing("uniform", model_of_draw, drawn_uniform),
      drawing("normal", model_of_draw, drawn_normal),
      drawing("randint", model_of_draw, drawn_integers),
      drawing("bernoulli", model_of_draw, drawn_bernoulli),
      drawing(
          "exponential", model_of_draw,
          [](C c, T like) { return scaled(exponential_like(c, like), 1 / c.real("lambd", 1)); }),
      drawing("randperm", model_of_draw,
              [](C c, T like) { return argsort(c.builder(), uniform_like(c, like), 0, false); }),
      drawing("multinomial", model_of_choices, drawn_choices),
  };
  return with_aliases(rows, {{"rand", "uniform"},
                             {"rand_like", "uniform"},
                             {"randn", "normal"},
                             {"randn_like", "normal"},
                             {"randint_like", "randint"}});
}

}  // namespace convoy::aten
