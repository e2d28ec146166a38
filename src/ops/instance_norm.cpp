// Instance norm, with the rectifier that may follow it.
#include "convoy/kernels/instance_norm.h"

#include "batch_norm.h"
#include "convoy/base/error.h"
#include "fusion.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

/// A single sample needs no adapter, and so gets the faster code of a pointwise kernel.
template <class Pass>
void map_by_sample(Lowering& at, const Pass& pass) {
  const TensorType& x = at.input_type(0);
  if (x.shape[0] == 1) return at.map(pass, x.rows(), x.columns());
  at.map(kernels::BySample<Pass>{pass, static_cast<uint32_t>(x.rows() / x.shape[0])}, x.rows(),
         x.columns());
}

/// A slope of 1 is no rectifier at all.
class InstanceNorm : public Op {
 public:
  InstanceNorm(float eps, float slope) : eps_(eps), rectifier_{slope} {}
  std::string name() const override { return "instance_norm"; }
  float eps() const { return eps_; }
  bool is_rectified() const { return rectifier_.leak != 1; }

  Attributes attributes() const override {
    if (!is_rectified()) return {{"eps", eps_}};
    return {{"eps", eps_}, {"negative_slope", rectifier_.leak}};
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const TensorType& x = inputs[0];
    if (x.rows() == x.shape[0]) {
      throw InputError(
          "its input of {} has only one value per channel, which has no variance; remove it, or "
          "pool less before it",
          format_sample(x));
    }
    require_few_positions(x);
    ensure(inputs[1].rows() == x.shape[0], "each sample has its own weights");
    return norm_output_types(inputs);
  }

  OpTraits traits() const override {
    return {.overwrites = {0}, .half_inputs = {0}, .half_outputs = {0}, .bounds_output = true};
  }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    const kernels::Affine norm = emit_statistics(at, eps_);
    with_storage(x.dtype, [&]<class T>(T) {
      map_by_sample(at, kernels::NormRectify<T>{norm, rectifier_, at.input<T>(0), at.output<T>(),
                                                x.columns()});
    });
  }

  void differentiate(Backward& backward) const override {
    const auto emit = [eps = eps_, rectifier = rectifier_](Lowering& at) {
      const SavedNorm saved{at, eps};
      with_storage(saved.type().dtype, [&]<class T>(T) {
        const kernels::RectifiedTerms<T> terms{saved.affine(), rectifier, at.input<T>(0),
                                               at.input<T>(SavedNorm::dy)};
        map_by_sample(
            at, kernels::RectifiedNormGradient<T>{terms, saved.emit_sums(terms), at.output<T>(),
                                                  saved.type().columns()});
      });
    };
    give_norm_gradients(backward, "instance_norm_gradient", emit);
  }

 private:
  float eps_;
  kernels::Rectifier rectifier_;
};

}  // namespace

OpPtr instance_norm(float eps) {
  return std::make_shared<InstanceNorm>(eps, 1);
}

OpPtr rectified_instance_norm(const Op& op, float slope) {
  const auto* norm = dynamic_cast<const InstanceNorm*>(&op);
  if (norm == nullptr || norm->is_rectified()) return nullptr;
  return std::make_shared<InstanceNorm>(norm->eps(), slope);
}

}  // namespace convoy::ops
