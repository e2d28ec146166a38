// Reads a label table or a captions file as UTF-8 text. It may be gzipped, or be the only file in a
// zip archive. Failures throw InputError, with the file's name.
#pragma once

#include "catalogue.h"

namespace convoy {

/// The name without a last ".gz" or ".zip".
std::string_view unpacked_name(std::string_view name);

/// By its ending, also where it is packed.
bool is_table_name(std::string_view name);

/// Of a file that lies among the images.
std::string read_side_text(const SideFile& file, const std::string& encoding);

/// Of the file of that name, or else of the one side file whose path ends so. That side file then
/// counts as used.
std::string use_side_text(const std::string& name, const std::string& encoding,
                          Catalogue& catalogue);

}  // namespace convoy
