// Gives each item of a catalogue its split, its row and its class number.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"
#include "convoy/data/dataset_writer.h"

namespace convoy {

struct Place {
  size_t split = 0;
  int64_t row = 0;

  bool operator==(const Place&) const = default;
};

struct SplitSize {
  std::string name;
  int64_t rows = 0;
};

struct Arrangement {
  DatasetHeader header;          ///< With its classes and splits, but not yet the images' format.
  std::vector<Place> places;     ///< By item; of no meaning for one that is left out.
  std::vector<SplitSize> sizes;  ///< Of the header's splits, for when a writer has taken those.
  std::vector<std::string> warnings;
};

/// Throws InputError.
Arrangement arrange(const Catalogue& catalogue, const Partition& partition);

/// Throws InputError unless a dataset file can have a split of that name.
void check_split_name(const std::string& name);

/// Moves `items` to new splits, whose names it adds to `splits`. The shares hold for each class or
/// range of targets as far as can be, and a group or a set of twins stays whole. Labels must be
/// numbered in the order of their names. Throws InputError.
void share_out(const Partition& partition, const Catalogue& catalogue, std::vector<Item*> items,
               Names& splits);

/// Of several splits, the one that fractions and folds are taken from. Throws InputError.
std::string split_to_share(const std::vector<std::string>& splits, const Partition& partition);

}  // namespace convoy
