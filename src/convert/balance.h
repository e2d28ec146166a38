// Keeps the targets of splits and folds alike.
#pragma once

#include "catalogue.h"

namespace convoy {

/// Rows that go to the same split.
struct Unit {
  std::vector<Item*> items;
  uint64_t rank = 0;
  int32_t label = no_name;  ///< The commonest, or its stratum where the rows have targets instead.
};

/// Labels each unit with its stratum, which holds units of like targets. Neighbouring strata are
/// alike too. It does nothing unless the rows have targets.
void stratify_by_targets(const TargetTable& targets, std::vector<Unit>& units);

/// For targets that are labels, swaps units between the `splits` until each split has each label
/// that enough units have. The `training` split gets a label that only one unit has.
void spread_rare_labels(const TargetTable& targets, const std::vector<Unit>& units,
                        const std::vector<int32_t>& splits, int32_t training);

}  // namespace convoy
