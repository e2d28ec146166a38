// Modules in which, even in evaluation, a sample's result depends on the other samples.
#pragma once

#include "convoy/pt2/archive.h"

namespace convoy::aten {

/// Describes the first node on the way to that result which combines samples in evaluation. It is
/// empty if there is none. Except for batch norms, it finds nothing in an export with other dynamic
/// axes than the batch, or in a static one of one sample.
std::string where_samples_mix(const pt2::Archive& archive, size_t result);

}  // namespace convoy::aten
