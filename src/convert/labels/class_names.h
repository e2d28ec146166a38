// Renames the classes that the sources and tables gave, and checks that they are classes. Failures
// throw InputError.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"

namespace convoy {

/// Adds to the `cause` what to do about labels that are measurements.
[[noreturn]] void refuse_measurements(const std::string& cause);

/// Applies --relabel. Labels that get the same name become one class.
void rename_classes(const std::vector<Renaming>& renamings, Catalogue& catalogue);

/// Refuses labels that are measurements or lists, and one name in two spellings.
void require_plain_classes(const Catalogue& catalogue);

/// Refuses one group's name in two spellings, which could land on both sides of a split.
void require_plain_groups(const Catalogue& catalogue);

}  // namespace convoy
