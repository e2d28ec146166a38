// Writing a dataset: a catalogue's items, which are decoded in parallel, or the tokens of a text.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"
#include "convoy/data/dataset_writer.h"

namespace convoy {

/// Returns the complete dataset, ready to publish. `record` tells what was done beside the
/// preprocessing. With `skip_bad`, bad items are marked and listed in the catalogue.
std::unique_ptr<DatasetWriter> transfer(Catalogue& catalogue, const ConvertOptions& options,
                                        const Tree& record);

/// Returns the complete dataset, ready to publish. It reads the sources twice, and holds only the
/// vocabulary. `record` tells what was done beside the tokenising. Throws InputError.
std::unique_ptr<DatasetWriter> write_tokens(const ConvertOptions& options, const Tree& record);

}  // namespace convoy
