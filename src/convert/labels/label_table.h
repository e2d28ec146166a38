// Tables that give images their labels, groups and splits.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"

namespace convoy {

/// Applies the tables that --labels names, or else those that lie among unlabelled images and name
/// them. Throws InputError.
void apply_label_tables(const ConvertOptions& options, Catalogue& catalogue);

}  // namespace convoy
