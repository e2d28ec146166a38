#include "pool.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/ops/storage.h"
#include "gradient_op.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

enum class Pooling { max, average };

/// Whole samples, and where they start in x and y.
struct SampleRun {
  int64_t x_first;
  int64_t x_rows;
  int64_t y_first;
  int64_t y_rows;
};

std::vector<SampleRun> runs_of(const TensorType& x, const TensorType& y) {
  const int64_t samples = x.shape[0];
  const int64_t x_rows = x.rows() / samples;
  const int64_t y_rows = y.rows() / samples;
  const int64_t step = most_pool_positions / std::max(x_rows, y_rows);
  std::vector<SampleRun> runs;
  for (int64_t first = 0; first < samples; first += step) {
    const int64_t count = std::min(step, samples - first);
    runs.push_back({first * x_rows * x.columns(), count * x_rows, first * y_rows * x.columns(),
                    count * y_rows});
  }
  return runs;
}

template <class T>
T* from(T* start, int64_t element) {
  return start == nullptr ? nullptr : start + element;
}

/// (dy, the winning taps if it is max pooling) -> dx.
OpPtr pool_gradient(const Window& window, const TensorType& x) {
  const auto lower = [=](Lowering& at) {
    const kernels::PoolGeometry geometry = geometry_of(window, x);
    const int64_t taps = element_count(window.kernel);
    const bool is_max = at.input_count() == 2;
    with_storage(at.output_type().dtype, [&]<class T>(T) {
      for (const SampleRun& run : runs_of(x, at.input_type(0))) {
        const T* winner = is_max ? from(at.input<T>(1), run.y_first) : nullptr;
        const T* dy = from(at.input<T>(0), run.y_first);
        T* dx = from(at.output<T>(), run.x_first);
        if (is_max && tiles_input(geometry)) {
          at.map(kernels::TiledMaxPoolGradient<T>{geometry, winner, dy, dx}, run.y_rows,
                 x.columns(), taps);
        } else {
          at.map(kernels::PoolGradient<T>{geometry, static_cast<float>(taps), winner, dy, dx},
                 run.x_rows, x.columns(), ceil_div(taps, element_count(window.stride)));
        }
      }
    });
  };
  const OpTraits half{.half_inputs = {0, 1}, .half_outputs = {0}};
  return gradient_op("pool_gradient", {x}, may_be_half(window) ? half : OpTraits(), lower);
}

class Pool : public Op {
 public:
  Pool(Pooling kind, Window window) : is_max_(kind == Pooling::max), window_(std::move(window)) {}
  std::string name() const override { return is_max_ ? "max_pool" : "average_pool"; }
  Attributes attributes() const override { return attributes_of(window_); }
  bool is_max() const { return is_max_; }
  const Window& window() const { return window_; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const TensorType& x = inputs[0];
    const std::vector<WindowAxis> axes = slide(window_, x);
    for (const WindowAxis& axis : axes) {
      if (2 * axis.padding <= axis.kernel) continue;
      throw InputError("its padding of {} is more than half its kernel of {}; use less padding",
                       axis.padding, axis.kernel);
    }
    TensorType y = x;
    for (size_t i = 0; i < axes.size(); ++i) y.shape[i + 1] = axes[i].output;
    const bool fits = std::max(x.rows(), y.rows()) / x.shape[0] <= most_pool_positions;
    if (!fits || element_count(window_.kernel) > (1 << 24)) {
      throw InputError(
          "pools over 2^30 positions of one sample, or 2^24 taps; crop the samples, or use a "
          "smaller kernel");
    }
    return is_max_ ? TensorTypes{y, y} : TensorTypes{y};
  }

  OpTraits traits() const override {
    if (!may_be_half(window_)) return {};
    if (is_max_) return {.half_inputs = {0}, .half_outputs = {0, 1}};
    return {.half_inputs = {0}, .half_outputs = {0}};
  }

  void lower(Lowering& at) const override {
    const kernels::PoolGeometry geometry = geometry_of(window_, at.input_type(0));
    const int64_t taps = element_count(window_.kernel);
    with_storage(at.output_type().dtype, [&]<class T>(T) {
      for (const SampleRun& run : runs_of(at.input_type(0), at.output_type())) {
        const T* x = from(at.input<T>(0), run.x_first);
        T* y = from(at.output<T>(), run.y_first);
        if (is_max_) {
          at.map(kernels::MaxPool<T>{geometry, x, y, from(at.output<T>(1), run.y_first)},
                 run.y_rows, geometry.channels, taps);
        } else {
          at.map(kernels::AveragePool<T>{geometry, static_cast<float>(taps), x, y}, run.y_rows,
                 geometry.channels, taps);
        }
      }
    });
  }

  void differentiate(Backward& backward) const override {
    ValueIds inputs{backward.gradient()};
    if (is_max_) inputs.push_back(backward.output(1));
    backward.give(0, pool_gradient(window_, backward.input_type(0)), inputs);
  }

 private:
  bool is_max_;
  Window window_;
};

}  // namespace

bool may_be_half(const Window& window) {
  return element_count(window.kernel) <= 256;
}

kernels::PoolGeometry geometry_of(const Window& window, const TensorType& x) {
  const std::array<WindowAxis, 3> axes = three_axes(slide(window, x));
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
