#include "convoy/kernels/noise.h"

#include "convoy/graph/lowering.h"
#include "convoy/ops/ops.h"

namespace convoy::ops {
namespace {

class Noise : public Op {
 public:
  Noise(Shape shape, uint64_t key, bool is_normal)
      : shape_(std::move(shape)), key_(key), is_normal_(is_normal) {}
  std::string name() const override { return is_normal_ ? "normal_noise" : "uniform_noise"; }
  TensorTypes output_types(const TensorTypes& /*inputs*/) const override { return {{shape_}}; }

  void lower(Lowering& at) const override {
    const int64_t sample_size = element_count(shape_) / shape_[0];
    at.map(
        kernels::Noise{
            {key_}, at.input<kernels::SlotInfo>(0), sample_size, at.output(), is_normal_},
        shape_[0], ceil_div(sample_size, 4), 64);
  }

 private:
  Shape shape_;
  uint64_t key_;
  bool is_normal_;
};

}  // namespace

OpPtr normal_noise(const Shape& shape, uint64_t key) {
  return std::make_shared<Noise>(shape, key, true);
}

OpPtr uniform_noise(const Shape& shape, uint64_t key) {
  return std::make_shared<Noise>(shape, key, false);
}

}  // namespace convoy::ops
