// What `convoy inspect` says about the sizes, spacings and classes of a split's cases.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/data/dataset.h"

namespace convoy {

/// The smallest, the median and the largest value along each axis, each taken on its own.
template <class Value>
struct AxisSpread {
  std::vector<Value> smallest;
  std::vector<Value> median;
  std::vector<Value> largest;
};

struct CasesDescription {
  bool is_tiled = false;  ///< If not, the cases are rows of one size.
  AxisSpread<int64_t> size;
  AxisSpread<double> spacing;  ///< Its lists are empty unless every case has a spacing.
  /// How many positions each class has in all masks. It is empty unless the files record that.
  std::vector<double> class_positions;
};

/// It reads no pixels.
CasesDescription describe_cases(StoredCases& cases, bool is_tiled);

Tree to_tree(const CasesDescription& cases);

/// A name and a text for each line of the description.
std::vector<std::pair<std::string, std::string>> description_lines(
    const CasesDescription& cases, const std::vector<std::string>& classes);

}  // namespace convoy
