// From the strides of a product's operands to batched commands.
#include "convoy/base/error.h"
#include "dense.h"
#include "matmul.h"

namespace convoy::ops {
namespace {

using MatmulViews = std::array<StridedView, 3>;

/// How one matrix of a view is stored.
struct StoredMatrix {
  int64_t rows;
  int64_t columns;
  bool is_transposed;
  int64_t row_stride;
};

/// Nothing unless the elements are adjacent along one axis, and the lines do not overlap.
std::optional<StoredMatrix> stored_matrix(const StridedView& view) {
  const Strides& down = view.axes[view.axes.size() - 2];
  const Strides& along = view.axes.back();
  if (down.size() > 1 || along.size() > 1) return std::nullopt;
  const Stride columns = along.empty() ? Stride{1, 1} : along[0];
  const Stride rows = down.empty() ? Stride{1, columns.step == 1 ? columns.extent : 1} : down[0];
  if (columns.step == 1 && rows.step >= columns.extent) {
    return StoredMatrix{rows.extent, columns.extent, false, rows.step};
  }
  if (rows.step == 1 && columns.step >= rows.extent) {
    return StoredMatrix{rows.extent, columns.extent, true, columns.step};
  }
  return std::nullopt;
}

Strides batch_loops(const StridedView& view) {
  return StridedView{{view.axes.begin(), view.axes.end() - 2}}.loops();
}

/// One command without its addresses, to be emitted at each position of `loops`.
struct GemmCalls {
  GemmCommand gemm;
  std::vector<JointStride> loops;
  bool swaps_factors = false;

  int64_t count() const { return element_count(transformed(loops, &JointStride::extent)); }

  /// Matrices that follow each other evenly and share b are one tall matrix.
  void stack_rows() {
    const Shape stacking{gemm.m * gemm.a_row(), 0, gemm.m * gemm.c_row()};
    const auto loop = std::ranges::find(loops, stacking, &JointStride::steps);
    if (gemm.transpose_a || loop == loops.end()) return;
    gemm.m *= loop->extent;
    loops.erase(loop);
  }

  void batch_longest_loop() {
    if (loops.empty()) return;
    const auto loop = std::ranges::max_element(loops, {}, &JointStride::extent);
    gemm.batch = loop->extent;
    gemm.a_strides.batch = loop->steps[0];
    gemm.b_strides.batch = loop->steps[1];
    gemm.c_strides.batch = loop->steps[2];
    loops.erase(loop);
  }
};

std::optional<GemmCalls> calls_for(MatmulViews views) {
  GemmCalls calls;
  // A command cannot transpose its result, but c' = b' a'.
  calls.swaps_factors = stored_matrix(views[2]).value_or(StoredMatrix{}).is_transposed;
  if (calls.swaps_factors) {
    views = {views[1].transposed(), views[0].transposed(), views[2].transposed()};
  }
  const auto a = stored_matrix(views[0]);
  const auto b = stored_matrix(views[1]);
  const auto c = stored_matrix(views[2]);
  const auto loops = joint_strides(transformed(views, batch_loops));
  if (!a || !b || !c || !loops) return std::nullopt;
  calls.gemm = {a->rows, b->columns, a->columns, a->is_transposed, b->is_transposed};
  calls.gemm.a_strides.row = a->row_stride;
  calls.gemm.b_strides.row = b->row_stride;
  calls.gemm.c_strides.row = c->row_stride;
  calls.loops = *loops;
  calls.stack_rows();
  calls.batch_longest_loop();
  return calls;
}

class StridedMatmulOp : public Op {
 public:
  StridedMatmulOp(StridedMatmul product, TensorType result)
      : product_(std::move(product)), result_(std::move(result)) {}
  std::string name() const override { return "strided_matmul"; }
  Attributes attributes() const override { return product_.attributes(); }
  TensorTypes output_types(const TensorTypes& /*inputs*/) const override { return {result_}; }
  OpTraits traits() const override { return product_.traits(); }
  void lower(Lowering& at) const override { product_.lower(at); }

 private:
  StridedMatmul product_;
  TensorType result_;
};

}  // namespace

StridedMatmul::StridedMatmul(MatmulShapes shapes, bool keeps_fp32)
    : shapes_(std::move(shapes)), keeps_fp32_(keeps_fp32) {
  for (size_t i = 0; i < views_.size(); ++i) {
    views_[i] = as_matrices(i, StridedView::dense(shapes_.stored[i])).value();
  }
}

std::optional<StridedView> StridedMatmul::as_matrices(size_t operand,
                                                      const StridedView& view) const {
  const Shape& stored = shapes_.stored[operand];
  const std::optional<StridedView> shaped = view.reshaped(stored);
  if (!shaped) return std::nullopt;
  const StridedView all =
      shaped->expanded(shapes_.batch_of(stored[stored.size() - 2], stored.back()));
  return shapes_.is_transposed[operand] ? all.transposed() : all;
}

bool StridedMatmul::move_to(size_t operand, const StridedView& view) {
  // A few more launches cost less than a copy, and so does any number of large ones.
  constexpr int64_t few_calls = 4;
  constexpr double large_flops = 1 << 24;
  const std::optional<StridedView> matrices = as_matrices(operand, view);
  if (!matrices) return false;
  MatmulViews moved = views_;
  moved[operand] = *matrices;
  const std::optional<GemmCalls> calls = calls_for(moved);
  if (!calls) return false;
  const bool are_many = calls->count() > std::max(calls_for(views_).value().count(), few_calls);
  if (are_many && flops(calls->gemm) < large_flops) return false;
  views_ = std::move(moved);
  return true;
}

OpPtr StridedMatmul::op(const TensorType& result) const {
  return std::make_shared<StridedMatmulOp>(*this, result);
}

void StridedMatmul::lower(Lowering& at) const {
  GemmCalls calls = calls_for(views_).value();
  GemmCommand gemm = granted_gemm(at, calls.gemm);
  gemm.factor_type = at.input_type(0).dtype;
  gemm.result_type = at.output_type().dtype;
  const size_t left = calls.swaps_factors ? 1 : 0;
  at.unroll(calls.count(), [&](int64_t call) {
    std::array offsets{views_[left].offset, views_[1 - left].offset, views_[2].offset};
    for (const JointStride& loop : calls.loops) {
      for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += call % loop.extent * loop.steps[i];
      call /= loop.extent;
    }
    gemm.a = advanced(at.input<void>(left), offsets[0], gemm.factor_type);
    gemm.b = advanced(at.input<void>(1 - left), offsets[1], gemm.factor_type);
    gemm.c = advanced(at.output<void>(), offsets[2], gemm.result_type);
    at.emit(gemm);
  });
}

Attributes StridedMatmul::attributes() const {
  const auto steps_of = [](const StridedView& view) {
    Shape steps;
    for (const Strides& axis : view.axes) append(steps, transformed(axis, &Stride::step));
    return steps;
  };
  Attributes all{
      {"a", steps_of(views_[0])}, {"b", steps_of(views_[1])}, {"c", steps_of(views_[2])}};
  if (views_[0].offset != 0) all.emplace_back("a_offset", views_[0].offset);
  if (views_[1].offset != 0) all.emplace_back("b_offset", views_[1].offset);
  return all;
}

OpTraits StridedMatmul::traits() const {
  return keeps_fp32_ ? weight_gradient_traits() : product_traits();
}

}  // namespace convoy::ops
