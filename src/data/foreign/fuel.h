// Fuel's files: an array at the root for each source, and an attribute `split` that shares out the
// rows.
#pragma once

#include "locate.h"

namespace convoy {

/// Sorted. None for any other file.
std::vector<std::string> fuel_splits(const h5::File& file);

/// The location's `inputs` and `labels` choose among the sources. Throws InputError.
Arrays fuel_arrays(const h5::File& file, const std::string& split, const DatasetLocation& location);

}  // namespace convoy
