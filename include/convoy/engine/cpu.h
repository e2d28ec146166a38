#pragma once

#include <string>

#include "convoy/device/engine.h"

namespace convoy {

/// The instruction sets that kernels are built for and this processor has, best first: some of
/// "avx512", "avx2" and "baseline". Kernels give the same bits on all of them.
std::vector<std::string> cpu_instruction_sets();

/// Works on `threads` threads, counting the caller's. `instruction_set` defaults to the best.
std::unique_ptr<Engine> make_cpu_engine(int threads, const std::string& instruction_set = "");

/// For the variables that a GPU leaves in RAM. Like the GPU it keeps denormal numbers, so that it
/// gives the same bits.
std::unique_ptr<Engine> make_host_engine(int threads);

/// Whether products take bf16 as it is, on the processor's own instructions. Otherwise they widen
/// it.
bool cpu_multiplies_bf16();

/// One thread's best rate of fp32 multiply-adds, measured now on a product that fits its cache.
double measure_cpu_peak_flops();

/// For commands with null addresses, and so many `repeats` of their maps and matrix products. It
/// asks oneDNN about this processor, and generates no code.
CpuOverhead cpu_overhead(std::span<const Command> commands, int64_t repeats);

/// "2.6.3", as loaded.
std::string onednn_version();

}  // namespace convoy
