// Sums, means, maxima and minima over any set of axes.
#include "convoy/kernels/axis_reductions.h"

#include <utility>

#include "axes.h"
#include "convoy/base/error.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/reduce.h"
#include "gradient_op.h"
#include "strided_copy.h"

namespace convoy::ops {
namespace {

enum class Statistic { sum, mean, amax, amin };

bool is_extreme(Statistic statistic) {
  return statistic == Statistic::amax || statistic == Statistic::amin;
}

/// Returns the passes that reduce x to `kept`, which has extent 1 on the reduced axes. Each takes a
/// run of adjacent axes. The longest goes first, since that leaves the least for the others.
std::vector<ReducedShape> passes_from(const Shape& x, const Shape& kept) {
  CopyAxes runs = copy_axes(StridedView::dense(kept).expanded(x), StridedView::dense(x));
  const auto reduced_length = [](const kernels::CopyAxis& run) {
    return run.from == 0 ? run.extent : 1;
  };
  std::vector<ReducedShape> passes;
  while (true) {
    const auto longest = std::ranges::max_element(runs, {}, reduced_length);
    if (reduced_length(*longest) == 1) break;
    ReducedShape& pass = passes.emplace_back();
    pass.length = std::exchange(longest->extent, 1);
    for (auto run = runs.begin(); run != runs.end(); ++run) {
      (run < longest ? pass.outer : pass.inner) *= run->extent;
    }
  }
  if (passes.empty()) passes.push_back({.inner = element_count(x)});
  return passes;
}

template <class T>
void emit_pass(CommandList& list, Statistic statistic, const T* x, ReducedShape shape, float* y,
               float scale) {
  if (is_extreme(statistic)) {
    const float sign = statistic == Statistic::amax ? 1 : -1;
    if (shape.inner == 1) return reduce(list, kernels::RowExtremes<T>{x, y, sign}, shape);
    return reduce(list, kernels::ColumnExtremes<T>{x, y, sign}, shape);
  }
  if constexpr (kernels::Half<T>) {
    if (shape.inner == 1) return reduce(list, kernels::HalfRowTotals<T>{{x, y, scale}}, shape);
  }
  sum(list, x, shape, y, scale);
}

float share_of_each(const Shape& x, const Shape& kept) {
  return static_cast<float>(element_count(kept)) / static_cast<float>(element_count(x));
}

void emit_reduction(CommandList& list, Statistic statistic, const TensorType& type, const void* x,
                    const Shape& kept, float* y) {
  const std::vector<ReducedShape> passes = passes_from(type.shape, kept);
  DType stored = type.dtype;
  for (const ReducedShape& pass : passes) {
    const bool is_last = &pass == &passes.back();
    float* results = is_last ? y : list.take_floats(pass.outer * pass.inner);
    const float scale =
        is_last && statistic == Statistic::mean ? share_of_each(type.shape, kept) : 1;
    with_storage(stored, [&]<class T>(T) {
      emit_pass(list, statistic, static_cast<const T*>(x), pass, results, scale);
    });
    x = results;
    stored = DType::f32;
  }
}

/// (x, its extremes, dy) -> dx.
void emit_extremes_gradient(Lowering& at, const Shape& kept) {
  const TensorType& x = at.input_type(0);
  const CopyAxes axes =
      copy_axes(StridedView::dense(kept).expanded(x.shape), StridedView::dense(x.shape));
  float* ties = at.take_floats(element_count(kept));
  const auto emit_shares = [&](const float* dy) {
    for_each_grid(axes, [&](const CopyGrid& grid) {
      with_storage(x.dtype, [&]<class T>(T) {
        const auto [from, to] = grid.first;
        at.map(kernels::ShareAmongExtremes<T>{moved_on(at.input<T>(0), to),
                                              moved_on(at.input(1), from), moved_on(dy, from),
                                              moved_on(ties, from), moved_on(at.output<T>(), to),
                                              grid.axes, axes.back().from},
               grid.rows, axes.back().extent);
      });
    });
  };
  emit_shares(nullptr);
  emit_reduction(at, Statistic::sum, x, at.output<void>(), kept, ties);
  emit_shares(at.input(2));
}

class Reduction : public Op {
 public:
  explicit Reduction(Statistic statistic) : statistic_(statistic) {}

  std::string name() const override {
    return std::array{"sum", "mean", "amax", "amin"}.at(static_cast<size_t>(statistic_));
  }

  OpTraits traits() const override { return {.half_inputs = {0}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    require_floats(inputs[0], name());
    return {{output_shape(inputs[0].shape)}};
  }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    emit_reduction(at, statistic_, x, at.input<void>(0), kept_shape(x.shape), at.output());
  }

  void differentiate(Backward& backward) const override {
    const TensorType x = backward.input_type(0);
    const Shape kept = kept_shape(x.shape);
    ValueId dy = backward.gradient();
    if (is_extreme(statistic_)) {
      const OpTraits traits{.half_inputs = {0}, .half_outputs = {0}};
      const auto lower = [kept](Lowering& at) { emit_extremes_gradient(at, kept); };
      return backward.give(0, gradient_op(name() + "_gradient", {x}, traits, lower),
                           {backward.input(0), backward.output(), dy});
    }
    Program& program = backward.program();
    if (statistic_ == Statistic::mean)
      dy = program.apply(scale(share_of_each(x.shape, kept)), {dy});
    backward.give(0, expand(x.shape), {program.apply(reshape(kept), {dy})});
  }

 private:
  virtual Shape output_shape(const Shape& x) const = 0;
  /// x's shape, with extent 1 on the reduced axes.
  virtual Shape kept_shape(const Shape& x) const = 0;

  Statistic statistic_;
};

class ReduceAxes : public Reduction {
 public:
  ReduceAxes(Statistic statistic, AxisList axes, bool keeps_axes)
      : Reduction(statistic), axes_(std::move(axes)), keeps_axes_(keeps_axes) {}
  Attributes attributes() const override { return {{"axes", axes_}}; }

 private:
  Shape output_shape(const Shape& x) const override { return reduced(x, keeps_axes_); }
  Shape kept_shape(const Shape& x) const override { return reduced(x, true); }

  Shape reduced(const Shape& x, bool keeps_axes) const {
    const std::vector<bool> marked = marked_axes(axes_, x);
    Shape y;
    for (size_t i = 0; i < x.size(); ++i) {
      const bool is_reduced = marked[i] || axes_.empty();
      if (keeps_axes || !is_reduced) y.push_back(is_reduced ? 1 : x[i]);
    }
    return y.empty() ? Shape{1} : y;
  }

  AxisList axes_;
  bool keeps_axes_;
};

class SumTo : public Reduction {
 public:
  explicit SumTo(Shape shape) : Reduction(Statistic::sum), shape_(std::move(shape)) {}
  std::string name() const override { return "sum_to"; }

 private:
  Shape output_shape(const Shape& x) const override {
    require_expands(shape_, x);
    return shape_;
  }

  Shape kept_shape(const Shape& x) const override {
    Shape kept = shape_;
    kept.insert(kept.begin(), x.size() - shape_.size(), 1);
    return kept;
  }

  Shape shape_;
};

}  // namespace

OpPtr sum(const AxisList& axes, bool keeps_axes) {
  return std::make_shared<ReduceAxes>(Statistic::sum, axes, keeps_axes);
}

OpPtr mean(const AxisList& axes, bool keeps_axes) {
  return std::make_shared<ReduceAxes>(Statistic::mean, axes, keeps_axes);
}

OpPtr amax(const AxisList& axes, bool keeps_axes) {
  return std::make_shared<ReduceAxes>(Statistic::amax, axes, keeps_axes);
}

OpPtr amin(const AxisList& axes, bool keeps_axes) {
  return std::make_shared<ReduceAxes>(Statistic::amin, axes, keeps_axes);
}

OpPtr sum_to(const Shape& shape) {
  return std::make_shared<SumTo>(shape);
}

}  // namespace convoy::ops
