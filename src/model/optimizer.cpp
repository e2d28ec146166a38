#include "optimizer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "optimizer_list.h"

namespace convoy {
namespace {

/// One call of an optimizer's make(), which notes what that reads and asks for.
struct Setup final : kernels::OptimizerSetup {
  Setup(Section table, UpdateBuffers arrays) : keys(std::move(table)), buffers(std::move(arrays)) {}

  float fraction(const char* key, double fallback) override {
    return note(keys.real(key, unit_range, fallback));
  }
  float complement(const char* key, double fallback) override {
    return note(1 - keys.real(key, unit_range, fallback));
  }
  float not_negative(const char* key, double fallback) override {
    return note(keys.real(key, convoy::not_negative, fallback));
  }
  bool flag(const char* key, bool fallback) override {
    return note(keys.flag(key, fallback) ? 1 : 0) != 0;
  }
  void fail_at(const char* key, const char* problem) override { keys.fail_at(key, problem); }

  Betas betas(Betas fallback) override {
    const std::vector<double> given =
        keys.reals("betas", unit_range, {fallback.first, fallback.second});
    if (given.size() != 2 || given[0] == 1 || given[1] == 1) {
      fail_at("betas", "'betas' must be two numbers below 1, such as [0.9, 0.999]");
    }
    constants.insert(constants.end(), given.begin(), given.end());
    return own_betas = {given[0], given[1]};
  }

  kernels::Parameters parameters(float weight_decay) override {
    return {buffers.values, buffers.totals, buffers.scalars, weight_decay, buffers.lr_scale};
  }

  float* state(const char* name) override {
    state_names.emplace_back(name);
    return buffers.state.empty() ? nullptr : buffers.state.at(state_names.size() - 1);
  }

  float note(double constant) { return static_cast<float>(constants.emplace_back(constant)); }

  Section keys;
  UpdateBuffers buffers;
  std::vector<double> constants;
  std::vector<std::string> state_names;
  Betas own_betas;
};

class OptimizerRule : public UpdateRule {
 public:
  OptimizerRule(const std::string& type, Tree keys) : keys_(std::move(keys)) {
    const auto row = optimizer_types().find(type);
    if (row == optimizer_types().end()) throw Error("the optimizer '{}' has no update rule", type);
    type_ = &row->second;
    Setup setup({keys_, "[optimizer]"}, {});
    type_->lower(setup, 0);
    key_ = {row->first, setup.constants};
    state_names_ = setup.state_names;
  }

  std::vector<std::string> state_names() const override { return state_names_; }
  Key key() const override { return key_; }

  Command lower(const UpdateBuffers& buffers) const override {
    Tree keys = keys_;
    Setup setup({keys, "[optimizer]"}, buffers);
    return type_->lower(setup, buffers.count);
  }

 private:
  Tree keys_;
  const OptimizerType* type_;
  Key key_;
  std::vector<std::string> state_names_;
};

template <auto make, const kernels::OptimizerTraits& traits>
OptimizerType optimizer_row() {
  return {traits, [](kernels::OptimizerSetup& setup, int64_t count) {
            return map_command(make(setup), 1, count, traits.work);
          }};
}

/// The rate of a step after the warm-up. Past its end the last cycle stays at eta_min, unless that
/// is 0, at which nothing would be learnt: it then repeats.
double annealed_rate(const OptimizerSpec& optimizer, int64_t step) {
  const std::vector<int64_t>& restarts = optimizer.restarts;
  const auto next = std::ranges::upper_bound(restarts, step);
  const int64_t begin = std::max(optimizer.warmup_steps, next == restarts.begin() ? 0 : next[-1]);
  const int64_t end = next == restarts.end() ? optimizer.schedule_steps : *next;
  const int64_t span = std::max<int64_t>(end - begin, 1);
  const int64_t since =
      optimizer.eta_min > 0 ? std::min(step - begin, span) : (step - begin) % span;
  const double progress = static_cast<double>(since) / static_cast<double>(span);
  const double height = optimizer.schedule == "cosine"
                            ? (1 + std::cos(std::numbers::pi * progress)) / 2
                            : std::pow(1 - progress, optimizer.power);
  return optimizer.eta_min + (optimizer.lr - optimizer.eta_min) * height;
}

}  // namespace

const std::map<std::string, OptimizerType>& optimizer_types() {
#define CONVOY_OPTIMIZER_ROW(name) \
  {#name, optimizer_row<kernels::name::make, kernels::name::traits>()},
  static const std::map<std::string, OptimizerType> types{
      CONVOY_FOR_EACH_OPTIMIZER(CONVOY_OPTIMIZER_ROW)};
  return types;
}

const KeysByChoice& keys_by_optimizer() {
  static const KeysByChoice keys = [] {
    KeysByChoice found;
    for (const auto& [name, type] : optimizer_types()) {
      Tree defaults = Tree::table();
      read_optimizer_keys(name, {defaults, name});
      found[name] = defaults.keys();
    }
    return found;
  }();
  return keys;
}

kernels::OptimizerSetup::Betas read_optimizer_keys(const std::string& type, Section keys) {
  Setup setup(std::move(keys), {});
  optimizer_types().at(type).lower(setup, 0);
  return setup.own_betas;
}

UpdateRulePtr make_optimizer(const std::string& type, const Tree& keys) {
  return std::make_shared<OptimizerRule>(type, keys);
}

double learning_rate(const OptimizerSpec& optimizer, int64_t step) {
  const int64_t warmup = optimizer.warmup_steps;
  if (step < warmup) {
    return optimizer.lr * static_cast<double>(step + 1) / static_cast<double>(warmup);
  }
  // The schedule starts where the warm-up ends.
  if (optimizer.schedule == "step") {
    const int64_t drops = (step - warmup) / optimizer.step_size;
    return optimizer.lr * std::pow(optimizer.gamma, static_cast<double>(drops));
  }
  return optimizer.anneals() ? annealed_rate(optimizer, step) : optimizer.lr;
}

}  // namespace convoy
