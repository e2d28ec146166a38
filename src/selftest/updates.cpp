// The update rules, by PyTorch's definitions, and gradient clipping.
#include <algorithm>
#include <cmath>

#include "cases.h"
#include "convoy/kernels/loss_scale.h"
#include "convoy/kernels/update.h"
#include "convoy/ops/update_rules.h"

namespace convoy::selftest {
namespace {

constexpr int update_steps = 3;
constexpr double update_lr = 0.125;
constexpr double clipped_to = 0.75;
constexpr double adam_beta1 = 0.8;
constexpr double adam_beta2 = 0.95;

/// One element of a variable.
struct Element {
  double value = 0;
  std::map<std::string, double> state;
};

struct Rule {
  std::string name;
  UpdateRulePtr rule;
  std::function<void(Element&, double total, int step)> reference;  ///< Steps count from 1.
  float weight_limit = 0;
};

Rule sgd_rule(const char* name, const ops::SgdOptions& options) {
  return {name, ops::sgd(options), [=](Element& x, double total, int step) {
            double g = clipped_to * total + options.weight_decay * x.value;
            if (options.momentum != 0) {
              double& buffer = x.state["momentum_buffer"];
              buffer = step == 1 ? g : options.momentum * buffer + (1 - options.dampening) * g;
              g = options.nesterov ? g + options.momentum * buffer : buffer;
            }
            x.value -= update_lr * g;
          }};
}

Rule adam_rule(const char* name, const ops::AdamOptions& options) {
  return {name, ops::adam(options), [=](Element& x, double total, int step) {
            double g = clipped_to * total;
            if (options.decoupled) {
              x.value *= 1 - update_lr * options.weight_decay;
            } else {
              g += options.weight_decay * x.value;
            }
            double& m = x.state["exp_avg"];
            double& v = x.state["exp_avg_sq"];
            m = options.beta1 * m + (1 - options.beta1) * g;
            v = options.beta2 * v + (1 - options.beta2) * g * g;
            x.value -= update_lr * m / (1 - std::pow(options.beta1, step)) /
                       (std::sqrt(v / (1 - std::pow(options.beta2, step))) + options.eps);
          }};
}

Rule rmsprop_rule(const char* name, const ops::RmsPropOptions& options) {
  return {name, ops::rmsprop(options), [=](Element& x, double total, int /*step*/) {
            const double g = clipped_to * total + options.weight_decay * x.value;
            double& v = x.state["square_avg"];
            double& m = x.state["grad_avg"];
            double& buffer = x.state["momentum_buffer"];
            v = options.alpha * v + (1 - options.alpha) * g * g;
            if (options.centered) m = options.alpha * m + (1 - options.alpha) * g;
            buffer = options.momentum * buffer + g / (std::sqrt(v - m * m) + options.eps);
            x.value -= update_lr * buffer;
          }};
}

Rule blend_rule(const char* name, double keep, double take) {
  return {name, ops::blend(keep, take),
          [=](Element& x, double total, int /*step*/) { x.value = keep * x.value + take * total; }};
}

Rule average_rule() {
  return {"average of weights", ops::moving_average(0.75), [](Element& x, double total, int step) {
            x.value = step == 1 ? total : 0.75 * x.value + 0.25 * total;
          }};
}

Rule limited_rule() {
  return {"sgd within a limit", ops::sgd({}),
          [](Element& x, double total, int /*step*/) {
            x.value = std::clamp(x.value - update_lr * clipped_to * total, -0.5, 0.5);
          },
          0.5F};
}

kernels::UpdateScalars scalars_of_step(int step, float weight_limit) {
  return {.lr = update_lr,
          .first_correction = static_cast<float>(1 - std::pow(adam_beta1, step)),
          .second_correction = static_cast<float>(std::sqrt(1 - std::pow(adam_beta2, step))),
          .gradient_scale = clipped_to,
          .weight_limit = weight_limit,
          .is_first_step = step == 1 ? 1 : 0};
}

void check_rule(Trial& trial, const Rule& rule, int64_t count) {
  const std::vector<std::string> names = rule.rule->state_names();
  Numbers values = trial.draw(count);
  UpdateBuffers buffers{.count = count, .values = trial.place_floats(values)};
  for (size_t i = 0; i < names.size(); ++i) {
    buffers.state.push_back(trial.place_floats(Numbers(count)));
  }
  std::vector<Numbers> totals;
  for (int step = 1; step <= update_steps; ++step) {
    buffers.totals = trial.place_floats(totals.emplace_back(trial.draw(count)));
    buffers.scalars = trial.place(std::vector{scalars_of_step(step, rule.weight_limit)});
    trial.emit(rule.rule->lower(buffers));
  }

  std::vector<Numbers> state(names.size(), Numbers(count));
  for (int64_t i = 0; i < count; ++i) {
    Element element{values[i]};
    for (int step = 1; step <= update_steps; ++step) {
      rule.reference(element, totals[step - 1][i], step);
    }
    values[i] = element.value;
    for (size_t k = 0; k < names.size(); ++k) state[k][i] = element.state.at(names[k]);
  }
  trial.expect("the value", buffers.values, std::move(values));
  for (size_t k = 0; k < names.size(); ++k) trial.expect(names[k], buffers.state[k], state[k]);
}

/// The kernels, in the order in which a step runs them.
void check_clipping(Trial& trial, float max_norm) {
  constexpr double divisor = 4;
  constexpr int64_t chunks = 3;
  constexpr int64_t width = 64;
  constexpr int64_t rows = chunks * kernels::SumSquares::rows;
  const Numbers gradients = trial.draw(rows * width);
  auto* partials = reinterpret_cast<float*>(trial.place_blank(chunks * width * sizeof(float)));
  auto* parts = reinterpret_cast<float*>(trial.place_blank(2 * width * sizeof(float)));
  const auto* spans = trial.place(std::vector<kernels::SumSpans::Span>{{0, 1, 1}, {1, 2, 0}});
  auto* total = reinterpret_cast<float*>(trial.place_blank(width * sizeof(float)));
  auto* scalars = trial.place(std::vector<kernels::UpdateScalars>(1));
  const kernels::SumSquares squares{trial.place_floats(gradients), width, partials};
  trial.emit(map_command(squares, chunks, width));
  trial.emit(map_command(kernels::SumSpans{spans, partials, parts, width}, 2, width));
  trial.emit(map_command(kernels::SumRows{parts, 2, total, width}, 1, width));
  trial.emit(map_command(kernels::DivideGradients{trial.place_floats({divisor}), scalars}, 1, 1));
  trial.emit(map_command(kernels::ClipScale{total, width, max_norm, scalars}, 1, 1));

  double norm = 0;
  for (const double gradient : gradients) norm = std::hypot(norm, gradient / divisor);
  trial.expect("the scale", &scalars->gradient_scale,
               {std::min(1.0, max_norm / (norm + 1e-6)) / divisor});
}

/// An overflow and then two sound steps; and a scale that is about to grow.
void check_loss_scale(Trial& trial) {
  auto* state = trial.place(std::vector<kernels::LossScale>{{.scale = 8}});
  auto* ripe = trial.place(std::vector<kernels::LossScale>{
      {.scale = 8, .sound_steps = kernels::LossScale::steps_to_grow - 1}});
  const auto adjust = [&](kernels::LossScale* scale, double square) {
    auto* scalars = trial.place(std::vector<kernels::UpdateScalars>(1));
    trial.emit(map_command(
        kernels::AdjustLossScale{trial.place_floats({1, square}), 2, 0.25F, 0.125F, scale, scalars},
        1, 1));
    return scalars;
  };
  float* value = trial.place_floats({1, 2, 3, 4, 5});
  const UpdateBuffers skipped{
      5, value, trial.place_floats(Numbers(5, NAN)), {}, adjust(state, INFINITY)};
  trial.emit(ops::sgd({})->lower(skipped));
  adjust(state, 2);
  const kernels::UpdateScalars* second = adjust(state, 3);
  adjust(ripe, 4);
  trial.expect("a skipped value", value, {1, 2, 3, 4, 5});
  trial.expect("the state", &state->scale, {4, 2, 1, 0});
  trial.expect("a grown state", &ripe->scale, {16, 0, 0, 0});
  trial.expect("the scalars", &second->first_correction,
               {1 - 0.75 * 0.75, std::sqrt(1 - 0.875 * 0.875), 0.25});
}

}  // namespace

void add_update_cases(Cases& cases) {
  // A large eps shows in the result, and keeps a gradient near zero from magnifying its rounding.
  constexpr double eps = 0.05;
  const std::vector<Rule> rules{
      sgd_rule("sgd", {0, 0, false, 0}),
      sgd_rule("sgd with momentum", {0.9, 0.2, false, 0.1}),
      sgd_rule("sgd with nesterov", {0.8, 0, true, 0.1}),
      adam_rule("adam", {adam_beta1, adam_beta2, eps, 0.1, false}),
      adam_rule("adamw", {adam_beta1, adam_beta2, eps, 0.1, true}),
      rmsprop_rule("rmsprop", {0.9, eps, 0, false, 0}),
      rmsprop_rule("rmsprop centered with momentum", {0.9, eps, 0.7, true, 0.1}),
      blend_rule("moving average", 0.9, 0.05),
      blend_rule("assignment", 0, 1),
      average_rule(),
      limited_rule()};
  for (const Rule& rule : rules) {
    for (const int64_t count : {1024, 333}) {
      cases.push_back({fmt::format("{} {}", rule.name, count),
                       [=](Trial& trial) { check_rule(trial, rule, count); }});
    }
  }
  cases.push_back({"loss_scale", check_loss_scale});
  cases.push_back({"clipping a large norm", [](Trial& trial) { check_clipping(trial, 5); }});
  cases.push_back({"clipping a small norm", [](Trial& trial) { check_clipping(trial, 500); }});
}

}  // namespace convoy::selftest
