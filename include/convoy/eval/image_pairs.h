// Scoring image files against their references. Failures throw InputError.
#pragma once

#include "convoy/base/files.h"
#include "convoy/base/picture.h"

namespace convoy {

/// One for each of quality_measures(). It is NaN where the image is too small for the measure.
using ImageScores = std::vector<double>;

struct FolderScores {
  ImageScores means;
  std::vector<std::pair<std::string, ImageScores>> pairs;  ///< By their paths without endings.
};

/// A grey image may be compared with one in colour, but the sizes must agree.
ImageScores score_image(const Path& reference_file, const Path& image_file);

/// Files are paired by their paths without endings, so a.png goes with a.jpg. All need a partner.
FolderScores score_folder(const Path& reference_folder, const Path& folder);

/// A grey picture gets three equal channels, and any other stays as it is.
Picture in_colour(Picture picture);

void require_size_of(const Picture& first, const Path& first_file, const Picture& other,
                     const Path& other_file);

}  // namespace convoy
