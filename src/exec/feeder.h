#pragma once

#include "convoy/data/loader.h"
#include "convoy/exec/rank.h"

namespace convoy {

/// Uploads each field of a micro-batch to the program's feed of the same name. If the plan has an
/// inbox they go by way of it, and so can travel while the micro-batch before is still computed.
class Feeder {
 public:
  Feeder(const Rank& rank, const Program& program, const ProgramPlan& plan);

  /// The fields that a program needs from a dataset.
  static Fields fields_of(const Program& program);

  /// Throws InputError if `batch` lacks one of those fields. It allocates nothing otherwise.
  void feed(int lane, const MicroBatch& batch, const kernels::SlotInfo& info) const;

 private:
  struct Upload {
    Field field;
    int64_t bytes;
    int64_t in_activations;  ///< The feed's offset in a lane's activations.
    int64_t in_inbox;
  };

  const Rank& rank_;
  std::vector<Upload> uploads_;
  const Sequence* unpack_ = nullptr;  ///< It empties the inbox, and is null without one.
};

}  // namespace convoy
