// Plain text, as tokens for language models.
#pragma once

#include "convoy/convert/convert.h"
#include "convoy/data/dataset_writer.h"

namespace convoy {

/// Returns the complete dataset, ready to publish. It reads the sources twice, and holds only the
/// vocabulary. `record` tells what was done beside the tokenising. Throws InputError.
std::unique_ptr<DatasetWriter> write_tokens(const ConvertOptions& options, const Tree& record);

}  // namespace convoy
