// Labels that --labels names as an array in a file of its own: "y.npy", "y.h5" or "y.h5:/array".
// Failures throw InputError.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"

namespace convoy {

bool names_label_file(const std::string& labels);

/// Some images that want labels.
struct UnlabelledRows {
  std::string name;  ///< For messages.
  int64_t rows = 0;
  std::string split;  ///< As their source calls it.
  bool is_whole_source = false;
  NamedSplit source;
  std::optional<AxisOrder> axes;  ///< As they are stored. Nothing for images of varying size.
};

/// Labels the reader that was added last by the file that suits it, going by the file's name or its
/// arrays' names. There may be no such file, and it may hold targets or fields.
void label_from_file(const UnlabelledRows& images, const ConvertOptions& options,
                     Catalogue& catalogue);

/// Throws if such a file has labelled nothing.
void require_used_label_files(const ConvertOptions& options, const Catalogue& catalogue);

/// Throws if the array of that name has labelled other images already.
void note_label_array(const std::string& labels, const std::string& images, Catalogue& catalogue);

}  // namespace convoy
