#include <algorithm>

#include "convoy/base/clock.h"
#include "convoy/engine/cpu.h"
#include "toolkit.h"

namespace convoy {

double measure_cpu_peak_flops() {
  constexpr int64_t m = 24;
  constexpr int64_t n = 64;
  constexpr int64_t k = 96;
  constexpr int rounds = 50;
  constexpr int products_per_round = 200;
  cpu::Toolkit toolkit(1, nullptr, cpu::products_for(""));
  toolkit.reserve_staging(m * k + k * n + m * n);
  float* a = toolkit.staging(0);
  float* b = std::fill_n(a, m * k, 1.0F);
  float* c = std::fill_n(b, k * n, 1.0F);
  double shortest = 1e9;
  for (int round = 0; round < rounds; ++round) {
    const Stopwatch watch;
    for (int i = 0; i < products_per_round; ++i) {
      if (toolkit.products != nullptr) {
        toolkit.products->multiply({m, n, k, a, k, 1, b, n, c, n, false});
      } else {
        cpu::run_gemm({m, n, k, false, false, a, b, c});
      }
    }
    shortest = std::min(shortest, watch.seconds());
  }
  return 2.0 * m * n * k * products_per_round / shortest;
}

}  // namespace convoy
