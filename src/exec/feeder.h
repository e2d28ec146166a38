#pragma once

#include "convoy/data/loader.h"
#include "convoy/exec/rank.h"

namespace convoy {

/// Gets a micro-batch to where a program's feeds lie. Where the plan has an inbox it goes by way of
/// that, so that it can travel while the slot before it still uses the activations.
class Feeder {
 public:
  Feeder(const Rank& rank, const Program& program, const ProgramPlan& plan);

  /// `info` is needed only if the program reads it.
  void feed(int lane, const MicroBatch& batch, const kernels::SlotInfo* info) const;

 private:
  struct Inlet {
    Feed feed;
    int64_t bytes;
    int64_t in_activations;
    int64_t in_inbox;
  };

  const Rank& rank_;
  std::vector<Inlet> inlets_;
  const Sequence* unpack_ = nullptr;  ///< Null without an inbox.
};

}  // namespace convoy
