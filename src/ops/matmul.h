// Batched matrix products whose operands are strided views.
#pragma once

#include <array>

#include "convoy/graph/program.h"
#include "strided_view.h"

namespace convoy::ops {

/// The sizes of c = a b, where vectors count as matrices.
struct MatmulShapes {
  /// Throws InputError if the factors do not suit each other.
  MatmulShapes(const Shape& a, const Shape& b, bool transposes_a, bool transposes_b);

  /// The batch's axes, and then these two.
  Shape batch_of(int64_t rows, int64_t columns) const;

  std::array<Shape, 3> stored;  ///< Of a, b and c. A factor need not have all of the batch's axes.
  std::array<bool, 3> is_transposed{};
  Shape batch;
  int64_t m;
  int64_t n;
  int64_t k;
  Shape result;  ///< c without the axes that stand for vectors.
};

/// A product, and where the elements of its operands lie. Those are numbered a, b, c.
class StridedMatmul {
 public:
  static constexpr size_t result_operand = 2;

  /// All operands start as dense tensors. With `keeps_fp32`, c is never stored in 16 bits.
  StridedMatmul(MatmulShapes shapes, bool keeps_fp32);

  /// Moves an operand to a view, unless products cannot take that or would become many small ones.
  /// Returns whether it did.
  bool move_to(size_t operand, const StridedView& view);

  /// (the tensors that a and b lie in) -> one of this type, which c fills. It has no gradient.
  OpPtr op(const TensorType& result) const;

  void lower(Lowering& at) const;
  Attributes attributes() const;
  OpTraits traits() const;

 private:
  std::optional<StridedView> as_matrices(size_t operand, const StridedView& view) const;

  MatmulShapes shapes_;
  bool keeps_fp32_;
  std::array<StridedView, 3> views_;  // with all the batch's axes, and transposed as they are used
};

bool is_matmul(const Op& op);

/// The product of a node for which is_matmul() holds.
StridedMatmul product_of(const Program& program, const Node& node);

}  // namespace convoy::ops
