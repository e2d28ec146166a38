// Fields: targets with values at each position of an image. They are carried along like any array
// with a row for each image, under the name `targets`. Failures throw InputError.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"

namespace convoy {

/// The value of --labels that names the source's array at `path`. It is empty if none does.
std::string flag_naming(const std::string& path, const ConvertOptions& options);

/// Gives the name `targets` to the field among the `arrays` of the reader that was added last. That
/// is the one which --labels names, or else one that is called like `y`. There may be none.
void name_field(RowArrays& arrays, const ConvertOptions& options, Catalogue& catalogue);

/// Gives the reader that was added last a `field` from a file of its own.
void give_field(std::unique_ptr<RowArray> field, Catalogue& catalogue);

}  // namespace convoy
