// The elements of constants on the host, and their way into programs.
#include <bit>

#include "convoy/base/hash.h"
#include "convoy/base/input_limits.h"
#include "tensor_parts.h"

namespace convoy::aten {
namespace {

thread_local FoldingBudget* current_budget = nullptr;
thread_local int64_t elements_held = 0;

/// Whether each block of `extent` runs of `inner` elements repeats its first run.
bool only_repeats(const Numbers& numbers, size_t extent, size_t inner) {
  const auto bits = [&](size_t i) { return std::bit_cast<uint64_t>(numbers[i]); };
  for (size_t block = 0; block < numbers.size(); block += extent * inner) {
    for (size_t i = block + inner; i < block + extent * inner; ++i) {
      if (bits(i) != bits(i - inner)) return false;
    }
  }
  return true;
}

}  // namespace

struct HeldNumbers::Content {
  Content(Numbers elements, Numbers by_diagonal, int64_t row_count)
      : all(std::move(elements)), diagonals(std::move(by_diagonal)), rows(row_count) {
    elements_held += std::ssize(all) + std::ssize(diagonals);
  }
  Content(const Content&) = delete;
  Content& operator=(const Content&) = delete;
  ~Content() { elements_held -= std::ssize(all) + std::ssize(diagonals); }

  Numbers all;
  Numbers diagonals;
  int64_t rows;
};

HeldNumbers::HeldNumbers(Numbers all)
    : content_(std::make_shared<Content>(std::move(all), Numbers{}, 0)) {}

HeldNumbers::HeldNumbers(Numbers diagonals, int64_t rows)
    : content_(std::make_shared<Content>(Numbers{}, std::move(diagonals), rows)) {}

const Numbers* HeldNumbers::diagonals() const {
  return content_->rows > 0 ? &content_->diagonals : nullptr;
}

const Numbers& HeldNumbers::operator*() const {
  auto& [all, diagonals, rows] = *content_;
  if (rows > 0 && all.empty()) {
    all = strided_numbers(diagonals, {rows, std::ssize(diagonals) + 1 - rows}, {-1, 1}, rows - 1);
    elements_held += std::ssize(all);
  }
  return all;
}

FoldingBudget::FoldingBudget()
    : outer_(std::exchange(current_budget, this)),
      left_(input_limit::folded_values),
      held_before_(elements_held),
      peak_(elements_held) {}

FoldingBudget::~FoldingBudget() {
  current_budget = outer_;
}

void FoldingBudget::spend(int64_t elements) {
  if (current_budget == nullptr) return;
  if (elements > current_budget->left_) {
    throw InputError(
        "the module computes more than {} values from constants alone; compute them once, and keep "
        "them in a buffer",
        input_limit::folded_values);
  }
  current_budget->left_ -= elements;
}

Numbers new_numbers(const Shape& shape) {
  const int64_t count = element_count(shape);
  if (count > input_limit::constant_values) {
    throw InputError(
        "a constant of {} is over the limit of {} values; keep it in a persistent buffer",
        format_shape(shape), input_limit::constant_values);
  }
  FoldingBudget::spend(count);
  if (current_budget != nullptr) {
    // A primitive may have a second list of that length in hand.
    current_budget->peak_ = std::max(current_budget->peak_, elements_held + 2 * count);
  }
  return Numbers(count);
}

Shape repeating_strides(const Shape& extents) {
  Shape strides(extents.size());
  int64_t stride = 1;
  for (size_t i = extents.size(); i-- > 0; stride = checked_mul(stride, extents[i])) {
    strides[i] = extents[i] == 1 ? 0 : stride;
  }
  return strides;
}

size_t Walk::next() {
  const int64_t place = place_;
  for (size_t i = at_.size(); i-- > 0;) {
    place_ += strides_[i];
    if (++at_[i] < shape_[i]) break;
    place_ -= strides_[i] * std::exchange(at_[i], 0);
  }
  return static_cast<size_t>(place);
}

Numbers strided_numbers(const Numbers& numbers, const Shape& shape, const Shape& strides,
                        int64_t first) {
  Numbers found = new_numbers(shape);
  Walk walk(shape, strides, first);
  for (double& number : found) number = numbers[walk.next()];
  return found;
}

Numbers numbers_in(const Tensor& x, const Shape& extents) {
  return strided_numbers(*x.parts().numbers, extents, repeating_strides(x.parts().held));
}

void drop_repetitions(Numbers& numbers, Shape& extents) {
  if (numbers.empty()) return;
  size_t inner = numbers.size();
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const auto extent = static_cast<size_t>(extents[axis]);
    inner /= extent;
    if (extent == 1 || !only_repeats(numbers, extent, inner)) continue;
    const Shape strides = repeating_strides(extents);
    extents[axis] = 1;
    numbers = strided_numbers(numbers, extents, strides);
  }
}

float program_number(double number, Scalar scalar) {
  const auto rounded = static_cast<float>(number);
  if (scalar == Scalar::real || rounded == number) return rounded;
  throw InputError(
      "it computes with the integer {:.0f}, but integers that depend on the data are exact only up "
      "to 2^24",
      number);
}

ValueId add_constant(Builder& builder, const Tensor& x, const Order& order, const Shape& as) {
  const Tensor::Parts& parts = x.parts();
  const auto rounded = [&](double number) { return program_number(number, parts.scalar); };
  if (parts.numbers->size() == 1) {
    return builder.apply(ops::fill(as, rounded(parts.numbers->front())), {});
  }
  const Numbers numbers = strided_numbers(*parts.numbers, arranged(parts.held, order),
                                          arranged(repeating_strides(parts.held), order));
  const auto floats = std::make_shared<const std::vector<float>>(transformed(numbers, rounded));
  Hasher content;
  content.add(format_shape(as));
  content.add(floats->data(), byte_count(as, DType::f32));
  const auto initialise = [floats](std::span<float> to) { std::ranges::copy(*floats, to.begin()); };
  return builder.read(
      builder.declare({"constant/" + content.hex(), as, Variable::Role::constant, initialise}));
}

}  // namespace convoy::aten
