// Constant matrices that have one value along each diagonal, such as causal and sliding masks. Held
// in full, those of a long sequence would take gigabytes, and seconds in each pass.
#include <cmath>

#include "tensor_parts.h"

namespace convoy::aten {
namespace {

Shape longer_than_one(const Shape& extents) {
  return filtered(extents, [](int64_t extent) { return extent > 1; });
}

/// Whether it is a vector of whole numbers that count up by one, and are exact in fp32.
bool counts_up(const Tensor& x) {
  if (longer_than_one(x.parts().held).size() != 1) return false;
  const Numbers& numbers = *x.parts().numbers;
  const auto is_gap = [](double a, double b) { return b != a + 1; };
  return std::abs(numbers[0]) < 1 << 22 && numbers[0] == std::floor(numbers[0]) &&
         numbers.size() < 1 << 22 && std::ranges::adjacent_find(numbers, is_gap) == numbers.end();
}

bool is_same_along_diagonals(const Op& op, const Tensors& operands, const Shape& held) {
  const bool sees_only_difference = is_among(
      op.name(),
      {"subtract", "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"});
  if (sees_only_difference && std::ranges::all_of(operands, counts_up)) return true;
  return std::ranges::all_of(operands, [&](const Tensor& x) {
    const Tensor::Parts& parts = x.parts();
    return element_count(parts.held) == 1 || (parts.held == held && parts.numbers.diagonals());
  });
}

/// An operand's elements at the start of each diagonal of a matrix that is held in `held`.
Numbers at_diagonals(const Tensor& x, const Shape& held) {
  const Shape matrix = longer_than_one(held);
  Numbers found = new_numbers({matrix[0] + matrix[1] - 1});
  if (const Numbers* diagonals = x.parts().numbers.diagonals()) {
    std::ranges::copy(*diagonals, found.begin());
    return found;
  }
  const Numbers& own = *x.parts().numbers;
  std::ranges::fill(found, own[0]);
  const auto corner = found.begin() + matrix[0] - 1;
  const bool is_column = x.parts().held[std::ranges::find(held, matrix[0]) - held.begin()] > 1;
  if (is_column) {
    std::ranges::reverse_copy(own, found.begin());
  } else {
    std::ranges::copy(own, corner);
  }
  return found;
}

}  // namespace

std::optional<Tensor> mapped_diagonals(const Op& op, const Tensors& operands, const Shape& held,
                                       Scalar result, bool is_exact) {
  const Shape matrix = longer_than_one(held);
  if (matrix.size() != 2 || !is_same_along_diagonals(op, operands, held)) return std::nullopt;
  const auto starts = [&](const Tensor& x) { return at_diagonals(x, held); };
  Numbers numbers = ops::evaluate(op, transformed(operands, starts), is_exact);
  const Shape count{std::ssize(numbers)};
  const Tensor diagonals(count, std::move(numbers), result);
  if (diagonals.parts().held != count)
    return full(held, diagonals.parts().numbers->front(), result);
  Tensor::Parts parts = full(held, 0, result).parts();
  parts.held = held;
  parts.numbers = {diagonals.values(), matrix[0]};
  return tensor_of(parts);
}

}  // namespace convoy::aten
