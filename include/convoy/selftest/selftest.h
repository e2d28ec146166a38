// Checks an engine against plain float64 loops, which share no arithmetic with the kernels.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/device/engine.h"
#include "convoy/graph/graph.h"

namespace convoy {

struct SelfTestResult {
  std::string name;
  double error = 0;  ///< Of the worst output: its largest difference over its largest value.
  double tolerance = 0;
  std::string problem;  ///< Empty if the case passed.

  bool passed() const { return problem.empty(); }
};

/// Runs every op with its gradient, every update rule and clipping, each twice for equal bits.
/// `tf32` allows the error of TF32 in convolutions and matrix products; without it they fail.
/// What the engine throws fails just that case. It reserves about 100 MiB, in many pieces.
std::vector<SelfTestResult> run_self_test(Engine& engine, bool tf32);

/// The cases of those ops that can store their tensors as `half_type`, in mixed precision.
std::vector<SelfTestResult> run_half_self_test(Engine& engine, DType half_type);

/// Runs each distinct convolution command of the graph's programs twice, as training would, and
/// compares some elements of its result with float64 sums and all of them between the runs. It
/// reserves the largest operands and the largest workspace.
std::vector<SelfTestResult> check_convolutions(Engine& engine, const Graph& graph, bool tf32);

/// `passed`, a `summary` that names the first failures, and the `cases`.
Tree describe_self_test(const std::vector<SelfTestResult>& results);

}  // namespace convoy
