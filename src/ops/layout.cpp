// Ops that only move elements.
#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/graph/lowering.h"
#include "convoy/kernels/elementwise.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

/// Swaps the axes of each sample's [a, b] matrix, and gives the result a shape.
class Transpose : public Op {
 public:
  Transpose(int64_t a, int64_t b, Shape result) : a_(a), b_(b), result_(std::move(result)) {}
  std::string name() const override { return "flatten_gradient"; }
  TensorTypes output_types(const TensorTypes& /*inputs*/) const override { return {{result_}}; }

  void lower(Lowering& at) const override {
    at.map(kernels::Transpose{at.input(0), at.output(), a_, b_}, result_[0] * b_, a_);
  }

 private:
  int64_t a_;
  int64_t b_;
  Shape result_;
};

/// Really reorders the features, so that whatever follows has PyTorch's weights as they are.
class Flatten : public Op {
 public:
  std::string name() const override { return "flatten"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {{{inputs[0].shape[0], inputs[0].elements() / inputs[0].shape[0]}}};
  }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    Transpose(x.rows() / x.shape[0], x.columns(), at.output_type().shape).lower(at);
  }

  void differentiate(Backward& backward) const override {
    const TensorType x = backward.input_type(0);
    backward.give(0, std::make_shared<Transpose>(x.columns(), x.rows() / x.shape[0], x.shape),
                  {backward.gradient()});
  }
};

class SliceChannels : public Op {
 public:
  explicit SliceChannels(Range channels) : channels_(channels) {}
  std::string name() const override { return "slice_channels"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorType y = inputs[0];
    y.shape.back() = channels_.size();
    return {y};
  }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    at.map(kernels::CopyColumns{at.input(0), x.columns(), channels_.begin, at.output(),
                                channels_.size(), 0},
           x.rows(), channels_.size());
  }

 private:
  Range channels_;
};

class Concat : public Op {
 public:
  std::string name() const override { return "concat"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorType y = inputs[0];
    y.shape.back() = 0;
    for (const TensorType& x : inputs) {
      if (!std::equal(x.shape.begin(), x.shape.end() - 1, y.shape.begin(), y.shape.end() - 1)) {
        throw InputError(cat("cannot join ", format_sample(inputs[0]), " and ", format_sample(x),
                             "; all sizes but the channels must match, so check each path's",
                             " stride and padding"));
      }
      y.shape.back() = checked_add(y.shape.back(), x.columns());
    }
    return {y};
  }

  void lower(Lowering& at) const override {
    const TensorType& y = at.output_type();
    int64_t first = 0;
    for (size_t i = 0; i < at.input_count(); ++i) {
      const int64_t channels = at.input_type(i).columns();
      at.map(kernels::CopyColumns{at.input(i), channels, 0, at.output(), y.columns(), first},
             y.rows(), channels);
      first += channels;
    }
  }

  void differentiate(Backward& backward) const override {
    Range channels;
    for (size_t i = 0; i < backward.input_count(); ++i) {
      channels = {channels.end, channels.end + backward.input_type(i).columns()};
      backward.give(i, std::make_shared<SliceChannels>(channels), {backward.gradient()});
    }
  }
};

}  // namespace

OpPtr flatten() {
  return std::make_shared<Flatten>();
}

OpPtr concat() {
  return std::make_shared<Concat>();
}

}  // namespace convoy::ops
