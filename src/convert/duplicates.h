// Finds the images that are identical once they are decoded and preprocessed.
#pragma once

#include "arrangement.h"

namespace convoy {

class Duplicates {
 public:
  explicit Duplicates(size_t items) : images_(items) {}

  /// `hash` is of the item's row in the dataset.
  void add(size_t item, uint64_t hash, bool is_black) { images_[item] = {hash, is_black}; }

  /// Sets each item's `twins`, once all have been added. Returns whether any has some.
  ///
  /// A black image that has a group gets none. Many scans have black slices, which would otherwise
  /// tie all patients together.
  bool mark_twins(std::vector<Item>& items) const;

  /// Whether the items are rows of discrete features, which repeat without being copies. Most rows
  /// then repeat another, and either very few are distinct, or equal rows often differ in their
  /// labels or targets.
  bool repeat_by_nature(const Catalogue& catalogue) const;

  /// Logs how many items repeat another, and how many of those lie in another split.
  void report(const Catalogue& catalogue, const Arrangement& arrangement) const;

  /// An array that was filled only in part ends in zeros, even where its storage does not show it.
  void warn_of_black_ends(const std::vector<Item>& items) const;

 private:
  struct Entry {
    uint64_t hash = 0;
    bool is_black = false;
  };

  /// Each set of two or more identical images, by their first.
  std::vector<std::vector<size_t>> sets_among(const std::vector<Item>& items) const;

  std::vector<Entry> images_;  // by item
};

}  // namespace convoy
