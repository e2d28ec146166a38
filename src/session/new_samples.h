// Matches a template to the kind of samples that a dataset holds.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/data/dataset.h"

namespace convoy {

/// Returns `data`, with the layout that the template signal needs to read it, and gives that
/// template's `job` the depth for its length. Throws InputError, naming the right template, where
/// the samples are of another kind than the template's.
DatasetLocation suit_template(const std::string& name, DatasetLocation data, Tree& job);

}  // namespace convoy
