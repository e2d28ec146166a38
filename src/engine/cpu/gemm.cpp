#include <algorithm>

#include "onednn.h"
#include "stage.h"

namespace convoy::cpu {

int64_t piece_width(const GemmCommand& command) {
  constexpr double flops_per_piece = 1.5e6;
  const auto wanted = static_cast<int64_t>(std::clamp(flops(command) / flops_per_piece, 1.0, 64.0));
  return round_up(ceil_div(std::max(command.m, command.n), wanted), 64);
}

// Cuts the longer side of the result. k stays whole, so no partial sums are needed.
void add_stages(const GemmCommand& command, Stages& stages) {
  const bool by_rows = command.m > command.n;
  const int64_t extent = by_rows ? command.m : command.n;
  const int64_t step = piece_width(command);
  const GemmStrides strides{.a = command.transpose_a ? command.m : command.k,
                            .b = command.transpose_b ? command.k : command.n,
                            .c = command.n};

  stages.push_back({ceil_div(extent, step), [=](int64_t piece, int /*thread*/) {
                      const int64_t first = piece * step;
                      GemmCommand part = command;
                      (by_rows ? part.m : part.n) = std::min(step, extent - first);
                      if (by_rows) {
                        part.a += first * (command.transpose_a ? 1 : strides.a);
                        part.c += first * strides.c;
                      } else {
                        part.b += first * (command.transpose_b ? strides.b : 1);
                        part.c += first;
                      }
                      run_gemm(part, strides);
                    }});
}

}  // namespace convoy::cpu
