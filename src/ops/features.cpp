#include "convoy/ops/features.h"

#include "convoy/graph/lowering.h"
#include "convoy/kernels/features.h"

namespace convoy::ops {
namespace {

class NormaliseFeatures : public Op {
 public:
  std::string name() const override { return "normalise_features"; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  void lower(Lowering& at) const override {
    const TensorType& y = at.output_type();
    at.map(
        kernels::NormaliseFeatures{at.input(0), at.input(1), at.input(2), y.columns(), at.output()},
        y.rows(), y.columns());
  }
};

}  // namespace

OpPtr normalise_features() {
  return std::make_shared<NormaliseFeatures>();
}

}  // namespace convoy::ops
