#include "gradient_op.h"

namespace convoy::ops {
namespace {

class GradientOp : public Op {
 public:
  GradientOp(std::string name, TensorTypes outputs, OpTraits traits, Lower lower)
      : name_(std::move(name)),
        outputs_(std::move(outputs)),
        traits_(std::move(traits)),
        lower_(std::move(lower)) {}
  std::string name() const override { return name_; }
  TensorTypes output_types(const TensorTypes& /*inputs*/) const override { return outputs_; }
  OpTraits traits() const override { return traits_; }
  void lower(Lowering& at) const override { lower_(at); }

 private:
  std::string name_;
  TensorTypes outputs_;
  OpTraits traits_;
  Lower lower_;
};

}  // namespace

OpPtr gradient_op(std::string name, TensorTypes outputs, OpTraits traits, Lower lower) {
  return std::make_shared<GradientOp>(std::move(name), std::move(outputs), std::move(traits),
                                      std::move(lower));
}

void give_all(Backward& backward, OpPtr op, const ValueIds& inputs) {
  const ValueIds gradients = backward.program().apply_all(std::move(op), inputs);
  for (size_t i = 0; i < gradients.size(); ++i) backward.give(i, gradients[i]);
}

}  // namespace convoy::ops
