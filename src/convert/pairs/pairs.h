// Lists the cases of a segmentation dataset: images, each with its mask.
#pragma once

#include <optional>

#include "dataset_json.h"
#include "matching.h"
#include "sources/source.h"

namespace convoy {

struct CaseSource {
  std::vector<PairedFile> images;  ///< One, or one for each modality.
  std::optional<PairedFile> mask;
};

struct Pairs {
  std::vector<CaseSource> cases;      ///< One for each of the catalogue's items.
  std::vector<std::string> suffixes;  ///< Those of the modalities' files, if any.
  DatasetJson declared;
};

/// Fills the catalogue, which must hold no items, with the cases of the `sources` and of --masks.
/// Throws InputError.
void add_pairs(std::vector<ImageListing> sources, const ConvertOptions& options,
               Catalogue& catalogue);

/// Gives the cases their groups and splits from tables, and then requires a mask of each case in a
/// split that has any. Throws InputError.
void finish_pairs(const ConvertOptions& options, Catalogue& catalogue);

}  // namespace convoy
