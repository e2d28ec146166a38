// `convert --arrays`: NumPy arrays with a common first axis, each kept under its name.
#pragma once

#include "convoy/convert/convert.h"
#include "convoy/data/array_writer.h"

namespace convoy {

/// Returns the writer with all rows written. `record` says what was done. Throws InputError.
std::unique_ptr<ArrayWriter> transfer_named_arrays(const ConvertOptions& options,
                                                   const Tree& record);

}  // namespace convoy
