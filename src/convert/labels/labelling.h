// The steps that give the catalogue's items their classes, groups, splits and captions, in the
// order in which they run. Failures throw InputError.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"

namespace convoy {

/// Refuses a --label-pattern unless it is empty, or a regular expression with a group.
void check_label_pattern(const std::string& pattern);

/// Applies --label-from-name or --label-pattern, in place of the folders' labels. A split in which
/// no name holds a label stays as it is, as a competition's test images do.
void apply_name_labels(const ConvertOptions& options, Catalogue& catalogue);

/// Applies the tables that --labels names, or else those that lie among unlabelled images and name
/// them.
void apply_label_tables(const ConvertOptions& options, Catalogue& catalogue);

/// Whether --relabel's OLD stands for that label, as "-1.0" does for "-1".
bool is_renamed_by(const Renaming& renaming, const std::string& label);

/// Reads --classes. It must come before the sources are added.
void read_listed_classes(const ConvertOptions& options, Catalogue& catalogue);

/// Refuses a list of --classes that does not name the sources' classes or targets.
void require_listed_classes(const ConvertOptions& options, const Catalogue& catalogue);

/// Applies --relabel. Labels that get the same name become one class.
void rename_classes(const std::vector<Renaming>& renamings, Catalogue& catalogue);

/// Refuses one class's name in two spellings.
void require_plain_classes(const Catalogue& catalogue);

/// Points to --target-column where a table's or an array's classes look like ages or counts.
void warn_of_numbered_measurements(const Catalogue& catalogue);

/// Refuses one group's name in two spellings, which could land on both sides of a split.
void require_plain_groups(const Catalogue& catalogue);

/// Gives the catalogue's images their captions, in each file's order.
void apply_captions(const ConvertOptions& options, Catalogue& catalogue);

}  // namespace convoy
