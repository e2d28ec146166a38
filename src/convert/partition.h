// Shares out training rows among validation and test splits, or among folds.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"

namespace convoy {

/// Moves `items` to new splits, whose names it adds to `splits`. The shares hold for each class as
/// far as can be, and a group or a set of twins stays whole. Labels must be numbered in the order
/// of their names. Throws InputError.
void share_out(const Partition& partition, const Names& groups, std::vector<Item*> items,
               Names& splits);

/// Of several splits, the one that fractions and folds are taken from. Throws InputError.
std::string split_to_share(const std::vector<std::string>& splits, const Partition& partition);

}  // namespace convoy
