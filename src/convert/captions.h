// Captions in COCO's JSON format.
#pragma once

#include "catalogue.h"

namespace convoy {

/// Gives the catalogue's images their captions, in each file's order. Throws InputError.
void apply_captions(const std::vector<Path>& files, Catalogue& catalogue);

}  // namespace convoy
