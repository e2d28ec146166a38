// Finds the image that a table or a captions file means by a name.
#pragma once

#include <unordered_map>

#include "catalogue.h"

namespace convoy {

/// In lower case, and for a number without its leading zeros, which spreadsheets drop.
std::string plain_spelling(const std::string& name);

class FileIndex {
 public:
  /// `listing` is the name of the file that the names come from. If that speaks of a split, as
  /// "val_labels.csv" does, that split's images win a tie.
  FileIndex(const Catalogue& catalogue, std::string_view listing);

  /// The items that fit best; several where the name is ambiguous. It may differ in letter case and
  /// slashes, lack the extension and a number's leading zeros, and have more or fewer folders.
  std::vector<size_t> find(std::string_view name) const;

 private:
  const std::vector<Item>& items_;
  std::set<int32_t> own_splits_;
  std::unordered_map<std::string, std::vector<size_t>> by_key_;
};

}  // namespace convoy
