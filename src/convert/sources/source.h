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

/// Whether any step is asked for that only images can take.
bool changes_pixels(const Preprocessing& steps);

/// Says that an array of three axes is taken for signals, though it could hold narrow images.
void log_signal_layout(const std::string& array, const std::string& layout);

/// Whether a file of text holds JSON records.
bool is_json_name(const Path& source);

/// Whether it is a file of plain text or of JSON, gzipped or not.
bool is_text_source(const Path& source, const ConvertOptions& options);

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

/// A source that has a file for each image. Its items wait until all sources have shown whether
/// there are masks.
struct ImageListing {
  FileSet* files = nullptr;
  NamedSplit source;
  std::vector<std::string> paths;  ///< As image_paths() gives them.
  std::vector<size_t> masks;       ///< As find_masks() does, unless a flag has dealt with them.
};

/// It adds the files that are no images to the catalogue's side files.
ImageListing list_images(FileSet& files, const NamedSplit& source, const ConvertOptions& options,
                         Catalogue& catalogue);

/// In a source with a name, no folder is taken for a split.
void add_image_files(const ImageListing& listing, Catalogue& catalogue);

/// Its positions are indices of the file set's entries.
Reader& add_file_reader(FileSet& files, Catalogue& catalogue);

/// The files of the folder, archive or image that --masks names.
std::unique_ptr<FileSet> open_mask_source(const Path& source);

/// Adds all sources, which must be tables of features or signals, with their labels.
void add_feature_tables(const ConvertOptions& options, Catalogue& catalogue);

/// Throws, with the way to convert them, if the table that open() gives seems to hold pixels.
void refuse_table_of_pixels(const std::string& name,
                            const std::function<std::unique_ptr<Stream>()>& open);

/// Throws if the files look like those of add_class_arrays(), and --each-file does not say.
void refuse_unasked_class_arrays(FileSet& files, const Path& source, const ConvertOptions& options);

void add_hdf5_file(const NamedSplit& source, const ConvertOptions& options, Catalogue& catalogue);

}  // namespace convoy
