// Comparing images with their references, or one set of images with another.
#pragma once

#include <optional>
#include <variant>
#include "convoy/eval/image_pairs.h"
#include "convoy/session/model_options.h"

namespace convoy {

struct CompareOptions {
  Path reference;  ///< This and `image` are two files, or two folders.
  Path image;
  /// If given, the folders are compared as sets in this classifier's features, and not as pairs.
  std::optional<FeatureSpec> features;
  DeviceOptions device;  ///< Where the classifier runs.
};

struct SetDistances {
  double frechet = 0;
  double kernel = 0;
  int64_t references = 0;  ///< The sizes of the two sets.
  int64_t images = 0;
  std::string classifier;  ///< Distances are comparable only where this is the same.
  int64_t width = 0;       ///< The number of features.
};

using CompareResult = std::variant<ImageScores, FolderScores, SetDistances>;

/// The first rank does all the work.
CompareResult compare(Session& session, const CompareOptions& options);
Tree to_tree(const CompareResult& result);

}  // namespace convoy
