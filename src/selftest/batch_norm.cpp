// Batch norm in training, in evaluation, and fused with what follows it.
#include <algorithm>
#include <cmath>
#include <optional>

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
        input_(x_.id),
        weight_(trial.operand({channels_})),
        bias_(trial.operand({channels_})) {}

  /// Its x comes out of a product, which leaves the numbers as they are.
  static Norm after_product(OpTrial& trial, const Shape& shape) {
    const int64_t channels = shape.back();
    std::vector<float> identity(channels * channels);
    for (int64_t c = 0; c < channels; ++c) identity[c * channels + c] = 1;
    Norm norm(trial, shape);
    norm.input_ = trial.program().apply(
        ops::dense(), {norm.x_.id, trial.constant({{channels, channels}}, identity)});
    return norm;
  }

  ValueIds inputs() const { return {input_, weight_.id, bias_.id}; }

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
  ValueId input_;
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

void check_fused_norm(OpTrial& trial, const Shape& shape, const ops::Window& window) {
  Norm norm(trial, shape);
  Program& program = trial.program();
  const ValueId rectified = program.apply(ops::relu(), {norm.apply()});
  const ValueId result = program.apply(ops::max_pool(window), {rectified});
  ops::fuse(program);
  ensure(program.nodes().size() == 1, "batch norm, ReLU and max pooling fuse");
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

enum class Shortcut { none, plain, normalised };

/// With a plain shortcut, y has two readers, as it has between two residual blocks.
void check_rectified_norm(OpTrial& trial, const Shape& shape, Shortcut kind) {
  const float slope = kind == Shortcut::none ? 0.25F : 0;
  const bool is_pair = kind == Shortcut::normalised;
  Program& program = trial.program();
  Norm norm = is_pair ? Norm::after_product(trial, shape) : Norm(trial, shape);
  ValueId sum = norm.apply();
  Numbers y = norm.y();
  std::optional<Norm> second;
  Operand shortcut;
  if (kind == Shortcut::plain) shortcut = trial.operand(shape);
  if (is_pair) {
    shortcut.id = second.emplace(Norm::after_product(trial, shape)).apply();
    shortcut.numbers = second->y();
  }
  if (kind != Shortcut::none) sum = program.apply(ops::add(), {sum, shortcut.id});
  for (int64_t i = 0; i < shortcut.size(); ++i) y[i] += shortcut[i];
  const ValueId result = program.apply(slope == 0 ? ops::relu() : ops::leaky_relu(slope), {sum});
  ops::fuse(program);
  ensure(program.nodes().size() == (is_pair ? 3 : 1), "norms, a shortcut and a rectifier fuse");

  const bool is_read_twice = kind == Shortcut::plain;
  Numbers dsum =
      trial.differentiate(is_read_twice ? program.apply(ops::add(), {result, result}) : result)
          .numbers;
  ops::fuse_gradients(program);
  ensure(!is_read_twice || program.nodes().size() == 4, "the norm's sums add the two gradients");
  for (size_t i = 0; i < y.size(); ++i) {
    if (is_read_twice) dsum[i] *= 2;
    if (y[i] > 0) continue;
    y[i] *= slope;
    dsum[i] *= slope;
  }
  trial.expect("y", result, std::move(y));
  norm.expect_gradients(dsum);
  if (second) second->expect_gradients(dsum);
  if (kind == Shortcut::plain) trial.expect_gradient("dshortcut", shortcut, std::move(dsum));
}

}  // namespace

void add_batch_norm_cases(Cases& cases) {
  // The first shape takes a GPU's aligned kernels, and the second its general ones.
  for (const Shape& x : {Shape{4, 14, 12, 32}, Shape{3, 4, 6, 10, 7}}) {
    const std::string size = format_shape(x);
    cases.push_back(op_case(fmt::format("batch_norm {}", size), check_training_norm, x));
    cases.push_back(op_case(fmt::format("batch_norm eval {}", size), check_evaluation_norm, x));
    cases.push_back(
        op_case(fmt::format("norm_rectify {}", size), check_rectified_norm, x, Shortcut::none));
    cases.push_back(op_case(fmt::format("norm_rectify with a shortcut {}", size),
                            check_rectified_norm, x, Shortcut::plain));
    cases
        .emplace_back(op_case(fmt::format("dense with a pair of norms {}", size),
                              check_rectified_norm, x, Shortcut::normalised))
        .arithmetic = Arithmetic::library;
    for (const ops::Window& window : {even_window(x, 2, 2), even_window(x, 3, 2, 1)}) {
      cases.push_back(op_case(fmt::format("norm_relu_pool {} by {}", size, describe(window)),
                              check_fused_norm, x, window));
    }
  }
  // Its sums come in several parts.
  cases.push_back(op_case("batch_norm 5x31x29x24", check_training_norm, Shape{5, 31, 29, 24}));
}

}  // namespace convoy::selftest
