// How much there is to compute, for estimates of time.
#pragma once

#include <map>

#include "convoy/device/device_model.h"
#include "convoy/graph/graph.h"

namespace convoy {

/// What a node reads and writes, each operand once. A lookup's table is left out, since few of its
/// rows are read.
int64_t operand_bytes(const Program& program, const Node& node);

/// Like operand_bytes(), but an operand or a temporary counts once for each command that takes it,
/// and whole. A recurrent layer's steps count as one command, and libraries' workspaces are left
/// out.
int64_t launched_bytes(const Program& program, const Node& node, const DeviceModel& device);

/// The work of a program for one micro-batch.
struct ProgramWork {
  double flops = 0;
  double half_flops = 0;  ///< The part of `flops` in products with 16-bit factors.
  double bytes = 0;       ///< The nodes' operand_bytes().
  double commands = 0;
  double link_bytes = 0;  ///< Copied between a GPU and the host, apart from the feeds.
  double host_bytes = 0;  ///< The operand_bytes() of the nodes that run on the host.
  std::map<std::string, double> flops_by_layer;
};

struct Work {
  ProgramWork train;  ///< The sum over all phases, in an average step.
  ProgramWork eval;
  double scoring_flops = 0;  ///< What the host adds for each evaluated sample, on one thread.
  int64_t slots = 1;
  int64_t micro_batch = 1;
  double variable_bytes = 0;
  double update_bytes = 0;  ///< What the optimizer reads and writes.
  double state_bytes = 0;   ///< The optimizer state on the device.
  // The parts of `variable_bytes` and `update_bytes` that lie on the host.
  double host_variable_bytes = 0;
  double host_update_bytes = 0;

  double rounding_bytes = 0;  ///< What every rank reads and writes for its rounded weights.

  double streamed_state_bytes = 0;  ///< A rank's optimizer state that is streamed from RAM.
  int most_lanes = 0;               ///< If 0, one for each thread, or else gpu_lanes().
  int most_sum_buffers = 0;         ///< As in a Placement.
  bool uses_graphs = true;          ///< This and the next matter only on a GPU.
  bool overlaps_exchange = true;

  /// Equal for graphs whose steps do the same work, whatever their seeds and learning rates.
  std::string signature;
};

Work work_of(const Graph& graph);

/// How many micro-batches must run at a time to keep a GPU busy. Smaller launches need more.
int gpu_lanes(const Work& work);

/// Into how many buckets an exchange that overlaps cuts so many bytes of variables, at most.
int64_t most_buckets_for(double variable_bytes);

}  // namespace convoy
