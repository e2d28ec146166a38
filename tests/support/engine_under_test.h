#pragma once

#include <cstdlib>

#include "convoy/engine/cpu.h"
#include "convoy/engine/cuda.h"

namespace convoy {

/// With CONVOY_TEST_GPU set, ops run on the CUDA engine: a real one, or a simulated one.
inline bool on_gpu() {
  return std::getenv("CONVOY_TEST_GPU") != nullptr;
}

inline std::unique_ptr<Engine> engine_under_test() {
  if (!on_gpu()) return make_cpu_engine(1);
  return load_cuda().make_engine(load_cuda().find_gpu(0), {});
}

}  // namespace convoy
