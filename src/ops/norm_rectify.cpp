// Batch norm and a rectifier as one op.
#include "convoy/kernels/norm_rectify.h"

#include "batch_norm.h"
#include "fusion.h"

namespace convoy::ops {
namespace {

class NormRectify : public Op {
 public:
  NormRectify(float eps, float slope) : eps_(eps), rectifier_{slope} {}
  std::string name() const override { return "norm_rectify"; }
  Attributes attributes() const override {
    return {{"eps", eps_}, {"negative_slope", rectifier_.leak}};
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return norm_output_types(inputs);
  }

  OpTraits traits() const override {
    return {.overwrites = {0}, .half_inputs = {0}, .half_outputs = {0}};
  }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    const kernels::Affine norm = emit_statistics(at, eps_);
    with_storage(x.dtype, [&]<class T>(T) {
      at.map(kernels::NormRectify<T>{norm, rectifier_, at.input<T>(0), at.output<T>(), x.columns()},
             x.rows(), x.columns());
    });
  }

  void differentiate(Backward& backward) const override {
    const auto emit = [eps = eps_, rectifier = rectifier_](Lowering& at) {
      const SavedNorm saved{at, eps};
      with_storage(saved.type().dtype, [&]<class T>(T) {
        saved.emit_gradients(kernels::RectifiedTerms<T>{saved.affine(), rectifier, at.input<T>(0),
                                                        at.input<T>(SavedNorm::dy)});
      });
    };
    give_norm_gradients(backward, "norm_rectify_gradient", emit);
  }

 private:
  float eps_;
  kernels::Rectifier rectifier_;
};

}  // namespace

OpPtr norm_rectify(float eps, float slope) {
  return std::make_shared<NormRectify>(eps, slope);
}

}  // namespace convoy::ops
