// Captions in COCO's JSON format.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"

namespace convoy {

/// Gives the catalogue's images their captions, in each file's order. Throws InputError.
void apply_captions(const ConvertOptions& options, Catalogue& catalogue);

}  // namespace convoy
