#pragma once

#include "convoy/data/case_writer.h"
#include "pairs.h"

namespace convoy {

/// As transfer(), for a catalogue that has pairs.
std::unique_ptr<CaseWriter> transfer_cases(Catalogue& catalogue, const ConvertOptions& options,
                                           const Tree& record);

}  // namespace convoy
