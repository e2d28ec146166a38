// Comparing what `convert` recorded that it did to two datasets.
#pragma once

#include "convoy/base/tree.h"

namespace convoy {

struct PreparedData {
  std::string name;  ///< For messages.
  Tree record;       ///< Null for a file that `convert` did not write.
};

/// How the two differ in a step that changes what a network sees, as in "a.h5 was made with
/// --z-score, but b.h5 without --z-score". Empty where they do not.
std::string preprocessing_difference(const PreparedData& a, const PreparedData& b);

/// The first feature that has another name in the two tables, or else empty. An array's features
/// have no names, and are taken to be the right ones.
std::string feature_difference(const PreparedData& a, const PreparedData& b);

/// How their masks' values or colours stand for different classes. Empty where they do not, or
/// where one has no record of that.
std::string mask_difference(const PreparedData& a, const PreparedData& b);

}  // namespace convoy
