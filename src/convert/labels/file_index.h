// Finds the image that a table or a captions file means by a name.
#pragma once

#include <unordered_map>

#include "catalogue.h"

namespace convoy {

/// In folded form, with single spaces, and for a number without its leading zeros, which
/// spreadsheets drop.
std::string plain_spelling(const std::string& name);

/// Copies share the index, and are cheap.
class FileIndex {
 public:
  explicit FileIndex(const Catalogue& catalogue);

  /// For the names in the file `listing`. If that speaks of a split, as "val_labels.csv" does, that
  /// split's images win a tie.
  FileIndex for_listing(std::string_view listing) const;

  /// The items that fit best; several where the name is ambiguous. It may differ in letter case,
  /// slashes and normal form, lack the extension and a number's leading zeros, and have more or
  /// fewer folders.
  std::vector<size_t> find(std::string_view name) const;

 private:
  using ItemsByKey = std::unordered_map<std::string, std::vector<size_t>>;

  const Catalogue& catalogue_;
  std::set<int32_t> own_splits_;
  std::shared_ptr<ItemsByKey> by_key_ = std::make_shared<ItemsByKey>();
};

}  // namespace convoy
