// The flags of `convoy convert` that say what to make.
#pragma once

#include "convoy/convert/convert.h"
#include "convoy/session/arguments.h"

namespace convoy {

std::vector<Option> conversion_flags();

/// Leaves `threads` to the caller. Throws InputError.
ConvertOptions conversion_in(const Arguments& arguments);

/// The numbers of --size; none without it.
Shape read_size(const Arguments& arguments);

}  // namespace convoy
