// What a model knows of the data that it was trained on, so that using it needs no dataset.
#pragma once

#include "convoy/data/cases.h"
#include "convoy/model/model.h"

namespace convoy {

struct ModelInputs {
  DatasetInfo like;  ///< Only the shapes, types, classes and vocabulary of the training data count.
  Tree preprocessing;            ///< What `convert` did to the images; null where that is unknown.
  bool legacy_decoding = false;  ///< For a model from convoy 0.1.0: image files are read as then.
  /// For a model that was trained on patches, which `like` describes: the cases' own pixel type.
  std::optional<DType> case_type;

  /// The JSON that checkpoints and exports store. Reading throws InputError, naming `source`.
  std::string to_text() const;
  static ModelInputs from_text(const std::string& text, const Path& source);

  /// Throws InputError, with the flags of `convert`, unless `data`'s images have this shape and
  /// type, and were prepared in the same way.
  void require_images_in(const ModelInputs& data) const;

  /// Throws InputError where both name the classes of their masks or targets, and differ.
  void require_targets_in(const ModelInputs& data) const;

  /// What building the graph needs to know. The result cannot count the rows of each class.
  DataShape shape(const JobSpec& job) const;

  /// What the training data's cases or rows had in common, apart from their masks or targets.
  CaseFormat case_format() const;
};

/// `data` was opened from `source`. The file's class names are kept only if they name what it
/// reads. Windows count as the rows that training would take from the same data.
ModelInputs inputs_of(const SourceSpec& source, const Dataset& data);

}  // namespace convoy
