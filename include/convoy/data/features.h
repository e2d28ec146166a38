// Datasets whose rows are no images: tables of F features, and signals of L x C values.
#pragma once

#include "convoy/base/record.h"
#include "convoy/data/dataset.h"

namespace convoy {

/// A column of the table that a dataset was made from.
struct FeatureColumn {
  std::string name;
  /// A column of text gives a feature of 0 or 1 for each of these. Any other gives one number.
  std::optional<std::vector<std::string>> categories;
  CONVOY_FIELDS(name, categories)

  int64_t width() const { return categories ? std::ssize(*categories) : 1; }
};

/// The key of those columns in a record of preprocessing.
constexpr const char* features_key = "features";

/// None where the data did not come from a table. Throws InputError for a damaged record.
std::vector<FeatureColumn> feature_columns_in(const Tree& preprocessing);

/// A name for each feature, such as "age" and "sex=female".
std::vector<std::string> feature_names(const std::vector<FeatureColumn>& columns);

/// Like synthetic_dataset(), for features or signals, which run from 0 to 1.
std::unique_ptr<Dataset> synthetic_numbers(const Shape& sample, int64_t rows, int64_t classes,
                                           const RowContent& content);

/// For a location that names no layout, the one under which its rows are signals. It is empty where
/// they are signals already, or cannot be. With `if_evident`, it is also empty unless the array can
/// hardly hold anything else. Throws InputError.
std::string find_signal_layout(const DatasetLocation& location, bool if_evident);

}  // namespace convoy
