// Which arrays of a file a module's arguments name. Failures throw InputError.
#pragma once

#include "locate.h"

namespace convoy {

/// The group of a split in which `convert --arrays` puts the arrays.
constexpr const char* named_arrays_group = "arrays";

/// Whether `convert --arrays` wrote the file.
bool is_file_of_arrays(const h5::File& file);

/// Whether all of the location's `content.arrays` are read as they are stored, and no images are.
/// Another program's file is read so if it has no images, or if it has all those arrays and none
/// that the module calls an image holds integer pixels.
bool reads_arrays_alone(const h5::File& file, const DatasetLocation& location);

/// As the functions of these names in locate.h, for a location that may name arrays.
std::vector<std::string> split_names(const h5::File& file, const DatasetLocation& location);
std::string choose_split(const h5::File& file, const DatasetLocation& location);

/// The names of a split's arrays of numbers, sorted.
std::vector<std::string> array_names(const h5::File& file, const std::string& split);

/// `name` may also be a path. The error lists the arrays that the split has.
h5::Array find_named_array(const h5::File& file, const std::string& split, const std::string& name);

}  // namespace convoy
