#include "convoy/ops/unpacking.h"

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

}  // namespace

OpPtr dequantise() {
  return std::make_shared<Dequantise>();
}

}  // namespace convoy::ops
