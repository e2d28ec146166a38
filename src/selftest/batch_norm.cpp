// Batch norm in training, in evaluation, and fused with what follows it.
#include <algorithm>
#include <cmath>

#include "cases.h"
#include "convoy/base/error.h"
#include "windows.h"

namespace convoy::selftest {
namespace {

constexpr float norm_eps = 1e-3F;  // large enough to show

/// The operands of a batch norm, and its reference.
class Norm {
 public:
  Norm(OpTrial& trial, const Shape& shape)
      : trial_(trial),
        channels_(shape.back()),
        x_(trial.operand(shape, -1, 3)),
        weight_(trial.operand({channels_})),
        bias_(trial.operand({channels_})) {}

  ValueIds inputs() const { return {x_.id, weight_.id, bias_.id}; }

  void use_statistics(Numbers mean, Numbers variance) {
    mean_ = std::move(mean);
    variance_ = std::move(variance);
  }

  /// Appends the op for training, and uses the batch's own statistics.
  ValueId apply() {
    const ValueIds outputs = trial_.program().apply_all(ops::batch_norm(norm_eps), inputs());
    mean_ = average([&](int64_t i) { return x_[i]; });
    variance_ = average([&](int64_t i) { return std::pow(x_[i] - mean_[i % channels_], 2); });
    trial_.expect("mean", outputs[1], mean_);
    trial_.expect("variance", outputs[2], variance_);
    return outputs[0];
  }

  Numbers y() const {
    Numbers y(x_.size());
    for (int64_t i = 0; i < x_.size(); ++i) {
      y[i] = standardised(i) * weight_[i % channels_] + bias_[i % channels_];
    }
    return y;
  }

  void expect_gradients(const Numbers& dy) {
    const Numbers level = average([&](int64_t i) { return dy[i]; });
    const Numbers tilt = average([&](int64_t i) { return dy[i] * standardised(i); });
    Numbers dx(x_.size());
    Numbers dweight(channels_);
    Numbers dbias(channels_);
    for (int64_t i = 0; i < x_.size(); ++i) {
      const int64_t c = i % channels_;
      dx[i] = weight_[c] / deviation(c) * (dy[i] - level[c] - standardised(i) * tilt[c]);
      dweight[c] += dy[i] * standardised(i);
      dbias[c] += dy[i];
    }
    trial_.expect_gradient("dx", x_, std::move(dx));
    trial_.expect_gradient("dweight", weight_, std::move(dweight));
    trial_.expect_gradient("dbias", bias_, std::move(dbias));
  }

  /// With statistics that do not depend on x.
  void expect_frozen_gradient(Numbers dy) {
    for (int64_t i = 0; i < x_.size(); ++i)
      dy[i] *= weight_[i % channels_] / deviation(i % channels_);
    trial_.expect_gradient("dx", x_, std::move(dy));
  }

 private:
  /// Per channel, of a term for each element.
  Numbers average(const std::function<double(int64_t)>& term) const {
    const int64_t rows = x_.size() / channels_;
    Numbers means(channels_);
    for (int64_t i = 0; i < x_.size(); ++i) {
      means[i % channels_] += term(i) / static_cast<double>(rows);
    }
    return means;
  }

  double deviation(int64_t c) const { return std::sqrt(variance_[c] + norm_eps); }
  double standardised(int64_t i) const {
    return (x_[i] - mean_[i % channels_]) / deviation(i % channels_);
  }

  OpTrial& trial_;
  int64_t channels_;
  Operand x_;
  Operand weight_;
  Operand bias_;
  Numbers mean_;
  Numbers variance_;
};

void check_training_norm(OpTrial& trial, const Shape& shape) {
  Norm norm(trial, shape);
  const ValueId y = norm.apply();
  trial.expect("y", y, norm.y());
  norm.expect_gradients(trial.differentiate(y).numbers);
}

void check_evaluation_norm(OpTrial& trial, const Shape& shape) {
  Norm norm(trial, shape);
  const Operand mean = trial.operand({shape.back()});
  const Operand variance = trial.operand({shape.back()}, 0.1, 2);
  norm.use_statistics(mean.numbers, variance.numbers);
  ValueIds inputs = norm.inputs();
  inputs.insert(inputs.end(), {mean.id, variance.id});
  const ValueId y = trial.program().apply(ops::batch_norm_with_statistics(norm_eps), inputs);
  trial.expect("y", y, norm.y());
  norm.expect_frozen_gradient(trial.differentiate(y, {inputs[0]}).numbers);
}

void check_fused_norm(OpTrial& trial, const Shape& shape) {
  const ops::Window window = even_window(shape, 2, 2);
  Norm norm(trial, shape);
  Program& program = trial.program();
  const ValueId rectified = program.apply(ops::relu(), {norm.apply()});
  const ValueId result = program.apply(ops::max_pool(window), {rectified});
  ops::fuse(program);
  ensure(program.nodes().size() == 1, "batch norm, ReLU and tiled max pooling fuse");
  const Operand dy = trial.differentiate(result);

  const Numbers normalised = norm.y();
  const std::vector<int64_t> largest = find_largest(normalised, shape, window);
  Numbers y;
  Numbers dnormalised(normalised.size());
  for (int64_t i = 0; i < std::ssize(largest); ++i) {
    y.push_back(std::max(normalised[largest[i]], 0.0));
    if (y[i] > 0) dnormalised[largest[i]] += dy[i];
  }
  trial.expect("y", result, std::move(y));
  norm.expect_gradients(dnormalised);
}

void check_rectified_norm(OpTrial& trial, const Shape& shape, bool has_shortcut) {
  const float slope = has_shortcut ? 0 : 0.25F;
  Norm norm(trial, shape);
  Program& program = trial.program();
  ValueId sum = norm.apply();
  Numbers y = norm.y();
  Operand shortcut;
  if (has_shortcut) {
    shortcut = trial.operand(shape);
    sum = program.apply(ops::add(), {sum, shortcut.id});
    for (int64_t i = 0; i < shortcut.size(); ++i) y[i] += shortcut[i];
  }
  const ValueId result = program.apply(has_shortcut ? ops::relu() : ops::leaky_relu(slope), {sum});
  ops::fuse(program);
  ensure(program.nodes().size() == 1, "batch norm, a shortcut and a rectifier fuse");

  Numbers dsum = trial.differentiate(result).numbers;
  for (size_t i = 0; i < y.size(); ++i) {
    if (y[i] > 0) continue;
    y[i] *= slope;
    dsum[i] *= slope;
  }
  trial.expect("y", result, std::move(y));
  norm.expect_gradients(dsum);
  if (has_shortcut) trial.expect_gradient("dshortcut", shortcut, std::move(dsum));
}

}  // namespace

void add_batch_norm_cases(Cases& cases) {
  for (const Shape& x : {Shape{4, 14, 12, 32}, Shape{3, 4, 6, 10, 7}}) {
    cases.push_back(op_case("batch_norm " + format_shape(x), check_training_norm, x));
    cases.push_back(op_case("batch_norm eval " + format_shape(x), check_evaluation_norm, x));
    cases.push_back(op_case("norm_rectify " + format_shape(x), check_rectified_norm, x, false));
    cases.push_back(
        op_case("norm_rectify with a shortcut " + format_shape(x), check_rectified_norm, x, true));
    cases.push_back(op_case("norm_relu_pool " + format_shape(x), check_fused_norm, x));
  }
}

}  // namespace convoy::selftest
