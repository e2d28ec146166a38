// The T of custom layers' functors: a V, and its slopes by the functor's arguments. Each operation
// applies the chain rule, so one formula gives the value and the gradient. Not public API.
#pragma once

#include "convoy/kernels/math.h"

// Not in kernels::, where a functor's calls would also find the functions of plain Vs.
namespace convoy::numbers {

template <class V, int Arguments>
class Number {
 public:
  struct Condition {
    decltype(V{} < V{}) mask;
  };

  CONVOY_KERNEL Number(float constant = 0) : value_(kernels::splat<V>(constant)) {}

  /// The functor's ith argument. With no slopes to find, it is just a value.
  CONVOY_KERNEL static Number argument(V value, int i) {
    Number x = of(value);
    if (i < Arguments) x.add_slope(i, kernels::splat<V>(1));
    return x;
  }

  CONVOY_KERNEL friend V value_of(const Number& x) { return x.value_; }
  CONVOY_KERNEL friend V slope_of(const Number& x, int i) { return x.slopes_[i]; }

  CONVOY_KERNEL friend Number operator-(const Number& x) { return of(-x.value_).plus(-1.0F, x); }
  CONVOY_KERNEL friend Number operator+(const Number& a, const Number& b) {
    return of(a.value_ + b.value_).plus(1.0F, a).plus(1.0F, b);
  }
  CONVOY_KERNEL friend Number operator-(const Number& a, const Number& b) {
    return of(a.value_ - b.value_).plus(1.0F, a).plus(-1.0F, b);
  }
  CONVOY_KERNEL friend Number operator*(const Number& a, const Number& b) {
    return of(a.value_ * b.value_).plus(b.value_, a).plus(a.value_, b);
  }
  CONVOY_KERNEL friend Number operator/(const Number& a, const Number& b) {
    const V quotient = a.value_ / b.value_;
    const V inverse = 1.0F / b.value_;
    return of(quotient).plus(inverse, a).plus(-quotient * inverse, b);
  }

#define CONVOY_ASSIGNMENT(op)                                 \
  CONVOY_KERNEL Number& operator op##=(const Number& other) { \
    return *this = *this op other;                            \
  }
  CONVOY_ASSIGNMENT(+)
  CONVOY_ASSIGNMENT(-)
  CONVOY_ASSIGNMENT(*)
  CONVOY_ASSIGNMENT(/)
#undef CONVOY_ASSIGNMENT

#define CONVOY_COMPARISON(op)                                                    \
  CONVOY_KERNEL friend Condition operator op(const Number& a, const Number& b) { \
    return {a.value_ op b.value_};                                               \
  }
  CONVOY_COMPARISON(<)
  CONVOY_COMPARISON(<=)
  CONVOY_COMPARISON(>)
  CONVOY_COMPARISON(>=)
  CONVOY_COMPARISON(==)
  CONVOY_COMPARISON(!=)
#undef CONVOY_COMPARISON

  /// Nothing of the other side gets through, not even a NaN in its slopes.
  CONVOY_KERNEL friend Number select(const Condition& condition, const Number& a, const Number& b) {
    Number y = of(kernels::select(condition.mask, a.value_, b.value_));
    CONVOY_UNROLLED
    for (int i = 0; i < Arguments; ++i) {
      if (!a.depends_on(i) && !b.depends_on(i)) continue;
      y.add_slope(i, kernels::select(condition.mask, a.slopes_[i], b.slopes_[i]));
    }
    return y;
  }

  /// At a tie, and with a NaN on either side, these give `a`.
  CONVOY_KERNEL friend Number min(const Number& a, const Number& b) {
    return select(b < a, b, a);
  }
  CONVOY_KERNEL friend Number max(const Number& a, const Number& b) {
    return select(b > a, b, a);
  }

  CONVOY_KERNEL friend Number detach(const Number& x) {
    return of(x.value_);
  }
  CONVOY_KERNEL friend Number round(const Number& x) {
    return of(kernels::rint(x.value_));
  }
  CONVOY_KERNEL friend Number abs(const Number& x) {
    return select(x == 0, 0, select(x < 0, -x, x));
  }
  CONVOY_KERNEL friend Number sqrt(const Number& x) {
    const V y = kernels::square_root(x.value_);
    return of(y).plus(0.5F / y, x);
  }
  CONVOY_KERNEL friend Number exp(const Number& x) {
    const V y = kernels::exp(x.value_);
    return of(y).plus(y, x);
  }
  CONVOY_KERNEL friend Number log(const Number& x) {
    return of(kernels::log(x.value_)).plus(1.0F / x.value_, x);
  }
  CONVOY_KERNEL friend Number tanh(const Number& x) {
    const V y = kernels::tanh(x.value_);
    return of(y).plus(1.0F - y * y, x);
  }
  CONVOY_KERNEL friend Number sigmoid(const Number& x) {
    const V y = kernels::sigmoid(x.value_);
    return of(y).plus((1.0F - y) * y, x);
  }
  CONVOY_KERNEL friend Number sin(const Number& x) {
    const kernels::SinCos<V> direction = kernels::sincos(x.value_);
    return of(direction.sine).plus(direction.cosine, x);
  }
  CONVOY_KERNEL friend Number cos(const Number& x) {
    const kernels::SinCos<V> direction = kernels::sincos(x.value_);
    return of(direction.cosine).plus(-direction.sine, x);
  }

 private:
  CONVOY_KERNEL static Number of(V value) {
    Number x;
    x.value_ = value;
    return x;
  }

  CONVOY_KERNEL bool depends_on(int i) const {
    return (dependencies_ >> i & 1U) != 0;
  }

  CONVOY_KERNEL void add_slope(int i, V slope) {
    slopes_[i] = depends_on(i) ? slopes_[i] + slope : slope;
    dependencies_ |= 1U << i;
  }

  /// The chain rule, for an operand `x` by which this has the slope `factor`.
  template <class Factor>
  CONVOY_KERNEL Number& plus(Factor factor, const Number& x) {
    CONVOY_UNROLLED
    for (int i = 0; i < Arguments; ++i) {
      if (x.depends_on(i)) add_slope(i, factor * x.slopes_[i]);
    }
    return *this;
  }

  V value_;
  V slopes_[Arguments > 0 ? Arguments : 1] = {};
  /// A bit for each slope that may differ from zero. The compiler works these out, and so drops the
  /// work on the others, where 0 * infinity would also give NaN.
  unsigned dependencies_ = 0;
};

}  // namespace convoy::numbers
