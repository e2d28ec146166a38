// Choosing the savings that make a job fit its memory.
#pragma once

#include "variant.h"

namespace convoy::cli {

/// Every saving, whatever its cost, but none that RAM has no room for. The job fits if this does.
Choice leanest(const Variant& variant);

/// The fastest that fits: no savings if there is no need, and the leanest if nothing fits.
Choice cheapest(const Variant& variant);

}  // namespace convoy::cli
