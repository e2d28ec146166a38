#include "convoy/ops/unpacking.h"

#include <algorithm>

#include "convoy/graph/lowering.h"
#include "convoy/kernels/elementwise.h"

namespace convoy::ops {
namespace {

class Dequantise : public Op {
 public:
  std::string name() const override { return "dequantise"; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {{inputs[0].shape}}; }

  void lower(Lowering& at) const override {
    const int64_t rows = at.output_type().shape[0];
    const int64_t columns = at.output_type().elements() / rows;
    at.map(kernels::Dequantise{at.input<int8_t>(0), at.input(1), at.output(), columns}, rows,
           columns);
  }
};

class FilterChannelsLast : public Op {
 public:
  std::string name() const override { return "filter_channels_last"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    Shape shape = inputs[0].shape;
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    return {{shape}};
  }

  void lower(Lowering& at) const override {
    const TensorType& filter = at.output_type();
    const int64_t taps = filter.rows() / filter.shape[0];
    at.map(kernels::Transpose{at.input(0), at.output(), filter.columns(), taps}, filter.rows(),
           filter.columns());
  }
};

}  // namespace

OpPtr dequantise() {
  return std::make_shared<Dequantise>();
}

OpPtr filter_channels_last() {
  return std::make_shared<FilterChannelsLast>();
}

}  // namespace convoy::ops
