#include "convoy/kernels/noise.h"

#include "convoy/graph/lowering.h"
#include "convoy/ops/ops.h"

namespace convoy::ops {
namespace {

class NormalNoise : public Op {
 public:
  NormalNoise(Shape shape, uint64_t key) : shape_(std::move(shape)), key_(key) {}
  std::string name() const override { return "normal_noise"; }
  TensorTypes output_types(const TensorTypes& /*inputs*/) const override { return {{shape_}}; }

  void lower(Lowering& at) const override {
    const int64_t sample_size = element_count(shape_) / shape_[0];
    at.map(kernels::NormalNoise{{key_}, at.input<kernels::SlotInfo>(0), sample_size, at.output()},
           shape_[0], ceil_div(sample_size, 4), 64);
  }

 private:
  Shape shape_;
  uint64_t key_;
};

}  // namespace

OpPtr normal_noise(const Shape& shape, uint64_t key) {
  return std::make_shared<NormalNoise>(shape, key);
}

}  // namespace convoy::ops
