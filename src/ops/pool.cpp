#include "pool.h"

#include <algorithm>
#include <limits>

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/graph/lowering.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

enum class Pooling { max, average };

/// (dy, the winning taps if it is max pooling) -> dx.
class PoolGradient : public Op {
 public:
  PoolGradient(Window window, TensorType x) : window_(std::move(window)), x_(std::move(x)) {}
  std::string name() const override { return "pool_gradient"; }
  TensorTypes output_types(const TensorTypes& /*inputs*/) const override { return {x_}; }

  void lower(Lowering& at) const override {
    const kernels::PoolGeometry geometry = geometry_of(window_, x_);
    const int64_t taps = element_count(window_.kernel);
    const bool is_max = at.input_count() == 2;
    if (is_max && tiles_input(geometry)) {
      at.map(kernels::TiledMaxPoolGradient{geometry, at.input(1), at.input(0), at.output()},
             at.input_type(0).rows(), x_.columns(), taps);
      return;
    }
    at.map(kernels::PoolGradient{geometry, static_cast<float>(taps), is_max ? at.input(1) : nullptr,
                                 at.input(0), at.output()},
           x_.rows(), x_.columns(), ceil_div(taps, element_count(window_.stride)));
  }

 private:
  Window window_;
  TensorType x_;
};

class Pool : public Op {
 public:
  Pool(Pooling kind, Window window) : is_max_(kind == Pooling::max), window_(std::move(window)) {}
  std::string name() const override { return is_max_ ? "max_pool" : "average_pool"; }
  bool is_max() const { return is_max_; }
  const Window& window() const { return window_; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const TensorType& x = inputs[0];
    const std::vector<WindowAxis> axes = slide(window_, x);
    for (const WindowAxis& axis : axes) {
      if (2 * axis.padding <= axis.kernel) continue;
      throw InputError(cat("its padding of ", axis.padding, " is more than half its kernel of ",
                           axis.kernel, "; use less padding"));
    }
    TensorType y = x;
    for (size_t i = 0; i < axes.size(); ++i) y.shape[i + 1] = axes[i].output;
    const bool fits = std::max(x.rows(), y.rows()) < std::numeric_limits<int32_t>::max() / 2;
    if (!fits || element_count(window_.kernel) > (1 << 24)) {
      throw InputError("pools over 2^30 positions or 2^24 taps; lower micro_batch or the kernel");
    }
    return is_max_ ? TensorTypes{y, y} : TensorTypes{y};
  }

  void lower(Lowering& at) const override {
    const kernels::PoolGeometry geometry = geometry_of(window_, at.input_type(0));
    const TensorType& y = at.output_type();
    const int64_t taps = element_count(window_.kernel);
    if (is_max_) {
      at.map(kernels::MaxPool{geometry, at.input(0), at.output(0), at.output(1)}, y.rows(),
             y.columns(), taps);
    } else {
      at.map(kernels::AveragePool{geometry, static_cast<float>(taps), at.input(0), at.output()},
             y.rows(), y.columns(), taps);
    }
  }

  void differentiate(Backward& backward) const override {
    ValueIds inputs{backward.gradient()};
    if (is_max_) inputs.push_back(backward.output(1));
    backward.give(0, std::make_shared<PoolGradient>(window_, backward.input_type(0)), inputs);
  }

 private:
  bool is_max_;
  Window window_;
};

}  // namespace

kernels::PoolGeometry geometry_of(const Window& window, const TensorType& x) {
  std::vector<WindowAxis> axes = slide(window, x);
  if (axes.size() == 2) axes.insert(axes.begin(), WindowAxis());
  kernels::PoolGeometry geometry{.channels = x.columns()};
  const auto narrow = [](int64_t size) { return static_cast<int32_t>(size); };
  for (size_t i = 0; i < 3; ++i) {
    geometry.axis[i] = {narrow(axes[i].input), narrow(axes[i].output), narrow(axes[i].kernel),
                        narrow(axes[i].stride), narrow(axes[i].padding)};
  }
  return geometry;
}

bool tiles_input(const kernels::PoolGeometry& geometry) {
  return std::ranges::all_of(geometry.axis, [](const kernels::PoolAxis& axis) {
    return axis.padding == 0 && axis.stride == axis.kernel && axis.input % axis.kernel == 0;
  });
}

const Window* max_pool_window(const Op& op) {
  const auto* pool = dynamic_cast<const Pool*>(&op);
  return pool != nullptr && pool->is_max() ? &pool->window() : nullptr;
}

OpPtr max_pool(const Window& window) {
  return std::make_shared<Pool>(Pooling::max, window);
}

OpPtr average_pool(const Window& window) {
  return std::make_shared<Pool>(Pooling::average, window);
}

}  // namespace convoy::ops
