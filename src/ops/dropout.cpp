#include "convoy/kernels/dropout.h"

#include "convoy/graph/backward.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/storage.h"

namespace convoy::ops {
namespace {

class Dropout : public Op {
 public:
  Dropout(float probability, uint64_t key) : probability_(probability), key_(key) {}
  std::string name() const override { return "dropout"; }
  Attributes attributes() const override { return {{"p", probability_}}; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  OpTraits traits() const override {
    return {.overwrites = {0}, .half_inputs = {0}, .half_outputs = {0}};
  }

  void lower(Lowering& at) const override {
    const int64_t samples = at.output_type().shape[0];
    const int64_t sample_size = at.output_type().elements() / samples;
    const float scale = probability_ < 1 ? 1 / (1 - probability_) : 0;
    with_storage(at.output_type().dtype, [&]<class T>(T) {
      at.map(kernels::Dropout<T>{{key_},
                                 at.input<kernels::SlotInfo>(1),
                                 probability_,
                                 scale,
                                 sample_size,
                                 at.input<T>(0),
                                 at.output<T>()},
             samples, sample_size, 8);
    });
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, dropout(probability_, key_), {backward.gradient(), backward.input(1)});
  }

 private:
  float probability_;
  uint64_t key_;
};

}  // namespace

OpPtr dropout(float probability, uint64_t key) {
  return std::make_shared<Dropout>(probability, key);
}

}  // namespace convoy::ops
