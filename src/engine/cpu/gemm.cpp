#include <algorithm>

#include "batched.h"
#include "convoy/base/error.h"
#include "toolkit.h"
#include "widening.h"

namespace convoy::cpu {
namespace {

/// A batch of products, with each result's longer side cut into blocks. k stays whole, so no
/// partial sums are needed.
struct GemmBlocks {
  explicit GemmBlocks(const GemmCommand& command) : whole(command), step(piece_width(command)) {
    whole.a_strides.row = command.a_row();
    whole.b_strides.row = command.b_row();
    whole.c_strides.row = command.c_row();
  }

  int64_t per_product() const { return ceil_div(std::max(whole.m, whole.n), step); }
  bool is_last(int64_t index) const { return (index + 1) % per_product() == 0; }

  GemmCommand block(int64_t index) const {
    const int64_t first = index % per_product() * step;
    GemmCommand part = product_of(whole, index / per_product());
    if (whole.m > whole.n) {
      part.m = std::min(step, whole.m - first);
      part.a = advanced(part.a, first * (whole.transpose_a ? 1 : whole.a_row()), whole.factor_type);
      part.c = advanced(part.c, first * whole.c_row(), whole.result_type);
    } else {
      part.n = std::min(step, whole.n - first);
      part.b = advanced(part.b, first * (whole.transpose_b ? whole.b_row() : 1), whole.factor_type);
      part.c = advanced(part.c, first, whole.result_type);
    }
    return part;
  }

  GemmCommand whole;
  int64_t step;
};

std::shared_ptr<const GemmPrimitive> half_primitive(const GemmCommand& shape, Toolkit& toolkit) {
  if (!toolkit.onednn.multiplies(shape.factor_type)) return make_widening_gemm(shape, toolkit);
  return {&toolkit.onednn.gemm(shape), [](const GemmPrimitive* /*the library's*/) {}};
}

}  // namespace

int64_t piece_width(const GemmCommand& command) {
  constexpr double piece_flops = 1.5e6;
  const auto wanted = static_cast<int64_t>(std::clamp(flops(command) / piece_flops, 1.0, 64.0));
  return round_up(ceil_div(std::max(command.m, command.n), ceil_div(wanted, command.batch)), 64);
}

void add_stages(const GemmCommand& command, Toolkit& toolkit, Stages& stages) {
  ensure(!command.adds || command.result_type == DType::f32, "a product adds only to fp32");
  if (takes_own_gemm(command, toolkit)) return add_own_gemm_stages(command, toolkit, stages);
  const GemmBlocks blocks(command);
  if (command.factor_type == DType::f32) {
    const auto run = [blocks](int64_t i, int /*thread*/) { run_gemm(blocks.block(i)); };
    stages.push_back(stage_of_blocks(command, blocks.per_product(), run));
    return;
  }
  const auto usual = half_primitive(blocks.block(0), toolkit);
  const auto last = half_primitive(blocks.block(blocks.per_product() - 1), toolkit);
  stages.push_back(stage_of_blocks(command, blocks.per_product(), [=](int64_t i, int thread) {
    const GemmCommand part = blocks.block(i);
    (blocks.is_last(i) ? last : usual)->run(thread, part.a, part.b, part.c);
  }));
}

}  // namespace convoy::cpu
