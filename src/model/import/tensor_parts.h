// What a Tensor is made of. Only the primitives and the importer look inside.
#pragma once

#include <tuple>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "tensor.h"

namespace convoy::aten {

using Numbers = std::vector<double>;

/// Points to a constant's held elements, or is null. Of a matrix with one value along each diagonal
/// it keeps only those, until someone reads the elements.
class HeldNumbers {
 public:
  HeldNumbers() = default;
  explicit HeldNumbers(Numbers all);
  /// The diagonals run from the bottom left to the top right.
  HeldNumbers(Numbers diagonals, int64_t rows);

  explicit operator bool() const { return content_ != nullptr; }
  const Numbers& operator*() const;
  const Numbers* operator->() const { return &**this; }
  bool operator==(const HeldNumbers&) const = default;
  /// Null unless it was made of them.
  const Numbers* diagonals() const;

 private:
  struct Content;

  std::shared_ptr<Content> content_;
};

/// One primitive on the way from a tensor to a view of it.
struct ViewStep {
  std::function<Tensor(const Tensor& whole)> take;
  /// Returns `whole` with `part` in the place of what take() shows.
  std::function<Tensor(const Tensor& whole, const Tensor& part)> put;
};

struct Tensor::Parts {
  Shape shape;
  /// The extents that are really held: 1 along an axis where the tensor only repeats itself.
  Shape held;
  Scalar scalar = Scalar::real;
  Order order;

  /// A constant's held elements, in the plain order. It is null for all other tensors.
  HeldNumbers numbers;

  Builder* builder = nullptr;
  /// Gives the value with the held elements. A variable is declared only when this is called.
  std::function<ValueId()> source;
  std::string name;

  /// If set, reshape(), permute() and slice() add their steps, and all that moves elements in other
  /// ways drops the list. That is how the importer learns to write through a view.
  std::optional<std::vector<ViewStep>> steps;

  /// What has been derived so far. A copy starts without it.
  struct Memo {
    Memo() = default;
    Memo(const Memo& /*other*/) {}
    Memo& operator=(const Memo&) = delete;
    ~Memo() = default;

    std::map<std::tuple<const Builder*, std::string, Order, Shape, Shape>, ValueId> values;
    std::optional<Numbers> all_numbers;
  };
  mutable Memo memo;
};

inline Tensor tensor_of(const Tensor::Parts& parts) {
  return Tensor(std::make_shared<const Tensor::Parts>(parts));
}

/// x's parts, for a tensor that is made from it: without its name, its steps and its memo.
Tensor::Parts derived_from(const Tensor& x);

/// x's elements as another kind, of which they must be valid values.
Tensor relabelled(const Tensor& x, Scalar scalar);

/// The extents in the order in which a value has them. It gives [1] for no axes.
Shape arranged(const Shape& extents, const Order& order);
/// Whether both orders put a tensor of these extents in one sequence.
bool is_same_layout(const Order& a, const Order& b, const Shape& extents);
/// The builder of the first tensor that is no constant, or else null.
Builder* builder_of(const Tensors& tensors);
/// The order in which the largest of these tensors, which have one rank, need no copy.
Order common_order(const Tensors& tensors);

/// x's value in `order`, as floats or int32, whichever it is held in. Each of `extents` is either
/// x's own or its held one. The value has the shape `as`, which by default is `extents` arranged.
ValueId stored_value(const Tensor& x, Builder& builder, const Order& order, const Shape& extents,
                     Shape as = {});
/// Likewise, but always as floats.
ValueId float_value(const Tensor& x, Builder& builder, const Order& order, const Shape& extents,
                    const Shape& as = {});

/// Axes before a reshape, and those after it that cover the same elements. None has an extent of 1.
struct AxisGroup {
  AxisList from;
  AxisList to;
};

/// Both shapes must have the same number of elements, which is not 0.
std::vector<AxisGroup> axis_groups(const Shape& from, const Shape& to);

// Constants on the host.

/// Bounds the work of folding on this thread for as long as it lives.
class FoldingBudget {
 public:
  FoldingBudget();
  FoldingBudget(const FoldingBudget&) = delete;
  FoldingBudget& operator=(const FoldingBudget&) = delete;
  ~FoldingBudget();

  /// Throws InputError if the budget, where there is one, has fewer elements left.
  static void spend(int64_t elements);

  /// The most elements that constants have held at once, with room for the work on them.
  int64_t peak() const { return peak_ - held_before_; }

 private:
  friend Numbers new_numbers(const Shape& shape);

  FoldingBudget* outer_;
  int64_t left_;
  int64_t held_before_;
  int64_t peak_;
};

/// Zeros for a constant of this shape. Throws InputError if it is over the limits.
Numbers new_numbers(const Shape& shape);

/// The strides of a contiguous tensor, but 0 along its axes of extent 1.
Shape repeating_strides(const Shape& extents);

/// Visits the positions of a shape in the plain order, and follows their place in another tensor.
class Walk {
 public:
  Walk(Shape shape, Shape strides, int64_t first = 0)
      : shape_(std::move(shape)), strides_(std::move(strides)), at_(shape_.size()), place_(first) {}

  /// Returns the place of this position, and goes on to the next.
  size_t next();

 private:
  Shape shape_;
  Shape strides_;
  Shape at_;
  int64_t place_;
};

/// The elements that a Walk finds.
Numbers strided_numbers(const Numbers& numbers, const Shape& shape, const Shape& strides,
                        int64_t first = 0);
/// A constant's elements, repeated to `extents`.
Numbers numbers_in(const Tensor& x, const Shape& extents);
/// Drops the repetitions along each axis where there is nothing else, and sets its extent to 1.
void drop_repetitions(Numbers& numbers, Shape& extents);

/// An elementwise op of constants that broadcast to `held`, if its result is a matrix that is known
/// to have one value along each diagonal. `is_exact` is as for ops::evaluate().
std::optional<Tensor> mapped_diagonals(const Op& op, const Tensors& operands, const Shape& held,
                                       Scalar result, bool is_exact);

/// Appends what gives a program a constant's held elements, in that order.
ValueId add_constant(Builder& builder, const Tensor& x, const Order& order, const Shape& as);
/// Throws InputError for an integer that fp32 cannot hold.
float program_number(double number, Scalar scalar);

}  // namespace convoy::aten
