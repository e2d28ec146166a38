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

struct WrittenText {
  std::unique_ptr<DatasetWriter> dataset;  ///< Complete, and ready to publish.
  std::vector<std::string> skipped;        ///< As in ConvertResult.
};

/// It holds only the tokenizer, some MiB of text for each thread, and each record's length.
/// `record` tells what was done beside the tokenising. Throws InputError.
WrittenText write_tokens(const ConvertOptions& options, const Tree& record);

}  // namespace convoy
