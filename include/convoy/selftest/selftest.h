// Checks that an engine computes correctly, against references that share no code with it.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/device/engine.h"
#include "convoy/device/transport.h"
#include "convoy/graph/graph.h"

namespace convoy {

struct SelfTestResult {
  std::string name;
  double error = 0;  ///< The worst output's largest difference, over its largest value.
  double tolerance = 0;
  std::string problem;  ///< Empty if the case passed.

  bool passed() const { return problem.empty(); }
};

/// Runs the table of cases: every op with its gradient, every update rule, and clipping.
///
/// Each case first runs on `cpu`, a CPU engine, which is held to PyTorch's stored results. `engine`
/// then runs it twice, and is held to the CPU's result element by element: to its very bits, unless
/// the case has convolutions or matrix products. `tf32` allows those the error of TF32. If
/// `storage` has 16 bits, the cases that can use it run again in mixed precision.
///
/// An error that an engine throws fails just that case. Each engine reserves some 40 MiB in many
/// pieces, and its libraries' workspaces.
std::vector<SelfTestResult> run_self_test(Engine& engine, Engine& cpu, bool tf32,
                                          DType storage = DType::f32);

/// Runs each distinct convolution command of the graph's programs twice, as training would, and
/// compares some elements of its result with float64 sums and all of them between the runs. It
/// reserves the largest operands and the largest workspace.
std::vector<SelfTestResult> check_convolutions(Engine& engine, const Graph& graph, bool tf32);

/// Returns a table with `passed`, a `summary` that names the first failures, and the `cases`.
Tree describe_self_test(const std::vector<SelfTestResult>& results);

/// Libraries switch protocols with the size, and this is as large as a bucket of gradients.
constexpr int64_t large_message_bytes = int64_t{16} << 20;

/// All ranks call this together. Each swaps a small known message with every other rank, and sends
/// a large one to the next; a single rank sends that to itself. Throws Error if any arrives wrong.
void check_links(Transport& transport, Engine& engine, Communicator& ranks);

}  // namespace convoy
