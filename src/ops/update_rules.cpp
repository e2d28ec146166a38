#include "convoy/ops/update_rules.h"

#include "convoy/kernels/update.h"

namespace convoy::ops {
namespace {

float single(double value) {
  return static_cast<float>(value);
}

class Blend : public UpdateRule {
 public:
  Blend(double keep, double take) : keep_(single(keep)), take_(single(take)) {}
  std::vector<std::string> state_names() const override { return {}; }
  Key key() const override { return {kernels::Blend::name, {keep_, take_}}; }

  Command lower(const UpdateBuffers& at) const override {
    return map_command(kernels::Blend{at.values, at.totals, keep_, take_, at.scalars}, 1, at.count);
  }

 private:
  float keep_;
  float take_;
};

class MovingAverage : public UpdateRule {
 public:
  explicit MovingAverage(double decay) : take_(single(1 - decay)) {}
  std::vector<std::string> state_names() const override { return {}; }
  Key key() const override { return {kernels::Average::name, {take_}}; }

  Command lower(const UpdateBuffers& at) const override {
    return map_command(kernels::Average{at.values, at.totals, at.scalars, take_}, 1, at.count);
  }

 private:
  float take_;
};

}  // namespace

UpdateRulePtr blend(double keep, double take) {
  return std::make_shared<Blend>(keep, take);
}

UpdateRulePtr moving_average(double decay) {
  return std::make_shared<MovingAverage>(decay);
}

}  // namespace convoy::ops
