// The kinds of source. Failures throw InputError.
#pragma once

#include <functional>

#include "catalogue.h"
#include "convoy/convert/convert.h"

namespace convoy {

/// SOURCE, with an empty name, and then the --split ones.
std::vector<NamedSplit> sources_of(const ConvertOptions& options);

/// Throws unless the output may be written.
void check_output(const ConvertOptions& options);

/// Whether it is a file of plain text, gzipped or not.
bool is_text_source(const Path& source, const std::string& encoding);

/// By its first bytes.
bool is_hdf5_file(const Path& file);

/// Lists all sources, with their labels and captions.
Catalogue make_catalogue(const ConvertOptions& options);

/// These add nothing, and return false, where the files are not of their kind.
bool add_idx_files(FileSet& files, Catalogue& catalogue);
bool add_cifar_batches(FileSet& files, Catalogue& catalogue);
bool add_class_arrays(FileSet& files, const Path& source, const ConvertOptions& options,
                      Catalogue& catalogue);
bool add_numpy_arrays(FileSet& files, const NamedSplit& source, const ConvertOptions& options,
                      Catalogue& catalogue);

/// In a `source` with a name, no folder is taken for a split.
void add_image_files(FileSet& files, const NamedSplit& source, const ConvertOptions& options,
                     Catalogue& catalogue);

/// Throws, with the way to convert them, if the table that open() gives seems to hold pixels.
void refuse_table_of_pixels(const std::string& name,
                            const std::function<std::unique_ptr<Stream>()>& open);

/// Throws if the files look like those of add_class_arrays(), and --each-file does not say.
void refuse_unasked_class_arrays(FileSet& files, const Path& source, const ConvertOptions& options);

void add_hdf5_file(const NamedSplit& source, const ConvertOptions& options, Catalogue& catalogue);

}  // namespace convoy
