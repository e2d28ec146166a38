// Takes a source's other arrays, such as groups, names, targets and masks, along to the dataset.
// Failures throw InputError.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"

namespace convoy {

/// Whether --drop-array names an array, by its `path` in the source or by its new `name`.
bool is_dropped_array(const std::string& path, const std::string& name,
                      const ConvertOptions& options, Catalogue& catalogue);

/// Throws if a value of --drop-array has named none.
void require_dropped_arrays(const ConvertOptions& options, const Catalogue& catalogue);

/// Gives `arrays` to the reader that was added last. The one named `groups`, or by --group-column,
/// also gives that reader's items their groups. A field of targets gets that name.
void carry_arrays(RowArrays arrays, const ConvertOptions& options, Catalogue& catalogue);

/// Gives the items of the reader that was added last their groups, if one of `arrays` has those.
void take_groups(const RowArrays& arrays, const ConvertOptions& options, Catalogue& catalogue);

/// Those of a split with these `rows`. Throws unless all its sources have the same.
std::vector<ArrayFormat> carried_formats(const std::vector<Item*>& rows);

/// Throws if masks or maps would no longer line up with images in that `format`.
void require_aligned_masks(const Catalogue& catalogue, const ImageFormat& format);

}  // namespace convoy
