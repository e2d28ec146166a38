// Labels that are part of the images' file names, as in cat.12.jpg.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"

namespace convoy {

/// Throws InputError unless it is empty, or a regular expression with a group.
void check_label_pattern(const std::string& pattern);

/// Applies --label-from-name or --label-pattern, in place of the folders' labels. A split in which
/// no name holds a label stays as it is, as a competition's test images do. Throws InputError.
void apply_name_labels(const ConvertOptions& options, Catalogue& catalogue);

}  // namespace convoy
