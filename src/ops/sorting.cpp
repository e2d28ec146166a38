#include "convoy/kernels/sorting.h"

#include <bit>

#include "axes.h"
#include "convoy/graph/lowering.h"
#include "convoy/ops/positions.h"

namespace convoy::ops {
namespace {

class Argsort : public Op {
 public:
  explicit Argsort(bool descends) : descends_(descends) {}
  std::string name() const override { return "argsort"; }
  Attributes attributes() const override { return {{"descending", descends_}}; }
  OpTraits traits() const override { return {.stops_gradient = true}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    require_floats(inputs[0], name());
    return {{inputs[0].shape, DType::i32}};
  }

  /// The passes take turns between two buffers, so that the last one writes the output.
  void lower(Lowering& at) const override {
    const TensorType& y = at.output_type();
    const int64_t passes = std::max(1, 64 - std::countl_zero<uint64_t>(y.columns() - 1));
    auto* merged = at.output<int32_t>();
    auto* runs = reinterpret_cast<int32_t*>(at.take_bytes(y.bytes()));
    if (passes % 2 == 0) std::swap(merged, runs);
    for (int64_t pass = 0; pass < passes; ++pass, std::swap(merged, runs)) {
      at.map(
          kernels::MergeRuns{at.input(0), runs, merged, y.columns(), int64_t{1} << pass, descends_},
          y.rows(), y.columns(), 16 * (pass + 1));
    }
  }

 private:
  bool descends_;
};

}  // namespace

OpPtr argsort(bool descends) {
  return std::make_shared<Argsort>(descends);
}

}  // namespace convoy::ops
