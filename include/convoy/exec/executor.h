// Runs a plan's training steps. After construction it allocates nothing.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "convoy/data/loader.h"
#include "convoy/exec/rank.h"

namespace convoy {

struct ExchangeClock;

/// Where a program first meets a value that is not finite.
struct BadValue {
  int64_t node = 0;
  bool is_weight = false;  ///< Whether it is a weight that the node reads, and not its result.
};

class Executor {
 public:
  explicit Executor(const Rank& rank);
  ~Executor();

  /// Runs one step, on all ranks together. `batches` holds this rank's micro-batches. A GPU may
  /// still be working on return, but they can be reused unless they lie in the engine's upload
  /// area. Throws InputError if they lack a field that a program feeds on.
  void train_step(int64_t step, std::span<const MicroBatch> batches);

  /// Runs a step, and returns the seconds that its exchanges took, with their waits for other
  /// ranks. On a GPU the exchanges then overlap no other work.
  double timed_train_step(int64_t step, std::span<const MicroBatch> batches);

  /// Runs one phase. A step is each phase that runs at it, in order, and then Engine::end_step().
  void train_phase(size_t phase, int64_t step, std::span<const MicroBatch> batches);

  /// Returns the earliest value that would not be finite if the phase ran on these micro-batches.
  /// It updates nothing, and does allocate.
  std::optional<BadValue> find_bad_value(size_t phase, int64_t step,
                                         std::span<const MicroBatch> batches);

  /// Runs a phase's program node by node and returns seconds[node][round], updating nothing. It is
  /// for profiles, and does allocate.
  std::vector<std::vector<double>> time_nodes(size_t phase, const MicroBatch& batch, int rounds);

 private:
  class PhaseRunner;

  const Rank& rank_;
  std::unique_ptr<ExchangeClock> clock_;
  std::vector<std::unique_ptr<PhaseRunner>> phases_;
};

}  // namespace convoy
