#include <algorithm>

#include "stage.h"
#include "toolkit.h"
#include "widening.h"

namespace convoy::cpu {
namespace {

/// A product, with its result's longer side cut into pieces. k stays whole, so no partial sums are
/// needed.
struct GemmPieces {
  explicit GemmPieces(const GemmCommand& command)
      : whole(command),
        step(piece_width(command)),
        strides{.a = command.transpose_a ? command.m : command.k,
                .b = command.transpose_b ? command.k : command.n,
                .c = command.n} {}

  int64_t count() const { return ceil_div(std::max(whole.m, whole.n), step); }

  GemmCommand piece(int64_t index) const {
    const int64_t first = index * step;
    GemmCommand part = whole;
    if (whole.m > whole.n) {
      part.m = std::min(step, whole.m - first);
      part.a = advanced(part.a, first * (whole.transpose_a ? 1 : strides.a), whole.factor_type);
      part.c = advanced(part.c, first * strides.c, whole.result_type);
    } else {
      part.n = std::min(step, whole.n - first);
      part.b = advanced(part.b, first * (whole.transpose_b ? strides.b : 1), whole.factor_type);
      part.c = advanced(part.c, first, whole.result_type);
    }
    return part;
  }

  GemmCommand whole;
  int64_t step;
  GemmStrides strides;
};

std::shared_ptr<const GemmPrimitive> half_primitive(const GemmPieces& pieces, int64_t index,
                                                    Toolkit& toolkit) {
  const GemmCommand shape = pieces.piece(index);
  if (!toolkit.onednn.multiplies(shape.factor_type))
    return make_widening_gemm(shape, pieces.strides, toolkit);
  return {&toolkit.onednn.gemm(shape, pieces.strides),
          [](const GemmPrimitive* /*the library's*/) {}};
}

}  // namespace

int64_t piece_width(const GemmCommand& command) {
  constexpr double piece_flops = 1.5e6;
  const auto wanted = static_cast<int64_t>(std::clamp(flops(command) / piece_flops, 1.0, 64.0));
  return round_up(ceil_div(std::max(command.m, command.n), wanted), 64);
}

void add_stages(const GemmCommand& command, Toolkit& toolkit, Stages& stages) {
  if (takes_own_gemm(command, toolkit)) return add_own_gemm_stages(command, toolkit, stages);
  const GemmPieces pieces(command);
  if (command.factor_type == DType::f32) {
    stages.push_back({pieces.count(), [pieces](int64_t i, int /*thread*/) {
                        run_gemm(pieces.piece(i), pieces.strides);
                      }});
    return;
  }
  const auto usual = half_primitive(pieces, 0, toolkit);
  const auto last = half_primitive(pieces, pieces.count() - 1, toolkit);
  stages.push_back({pieces.count(), [=](int64_t i, int thread) {
                      const GemmCommand part = pieces.piece(i);
                      (i + 1 < pieces.count() ? usual : last)->run(thread, part.a, part.b, part.c);
                    }});
}

}  // namespace convoy::cpu
