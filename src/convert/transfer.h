// Decodes a catalogue's items in parallel, and writes them.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"
#include "convoy/data/dataset_writer.h"

namespace convoy {

/// Returns the complete dataset, ready to publish. `record` tells what was done beside the
/// preprocessing. With `skip_bad`, bad items are marked and listed in the catalogue.
std::unique_ptr<DatasetWriter> transfer(Catalogue& catalogue, const ConvertOptions& options,
                                        const Tree& record);

}  // namespace convoy
