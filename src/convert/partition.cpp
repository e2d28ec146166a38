// Shares out training rows among validation and test splits, or among folds.

#include <algorithm>
#include <numeric>

#include "arrangement.h"
#include "balance.h"
#include "convoy/base/error.h"
#include "convoy/base/hash.h"

namespace convoy {
namespace {

int32_t commonest_label(const std::vector<Item*>& items) {
  std::map<int32_t, int64_t> counts;
  for (const Item* item : items) ++counts[item->label];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

/// Joins the units that hold identical images. Each keeps the lowest rank of its parts.
void join_twins(std::vector<Unit>& units) {
  std::vector<size_t> parents(units.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](size_t unit) {
    while (parents[unit] != unit) unit = parents[unit] = parents[parents[unit]];
    return unit;
  };
  std::map<int32_t, size_t> unit_of_twins;
  for (size_t unit = 0; unit < units.size(); ++unit) {
    for (const Item* item : units[unit].items) {
      if (item->twins == no_name) continue;
      const size_t first = root_of(unit_of_twins.emplace(item->twins, unit).first->second);
      const size_t own = root_of(unit);
      parents[std::max(first, own)] = std::min(first, own);
    }
  }
  for (size_t unit = 0; unit < units.size(); ++unit) {
    if (root_of(unit) == unit) continue;
    Unit& root = units[root_of(unit)];
    root.rank = std::min(root.rank, units[unit].rank);
    root.items.insert(root.items.end(), units[unit].items.begin(), units[unit].items.end());
    units[unit].items.clear();
  }
  std::erase_if(units, [](const Unit& unit) { return unit.items.empty(); });
}

/// Class by class, and shuffled within each by name. The folders have no say, since an archive
/// adds one at the top.
std::vector<Unit> shuffled_units(const std::vector<Item*>& items, const Catalogue& catalogue,
                                 uint64_t seed) {
  std::vector<Unit> units;
  std::map<int32_t, size_t> unit_of_group;
  for (Item* item : items) {
    if (item->group == no_name) {
      const uint64_t rank =
          item->file.empty() ? hash64(seed, units.size()) : hash64(seed, base_name(item->file));
      units.push_back({{item}, rank});
      continue;
    }
    const auto [place, is_new] = unit_of_group.emplace(item->group, units.size());
    if (is_new) units.push_back({.rank = hash64(seed, catalogue.groups[item->group])});
    units[place->second].items.push_back(item);
  }
  join_twins(units);
  for (Unit& unit : units) unit.label = commonest_label(unit.items);
  stratify_by_targets(catalogue.targets, units);
  std::ranges::stable_sort(units, {},
                           [](const Unit& unit) { return std::pair(unit.label, unit.rank); });
  return units;
}

struct Share {
  int32_t split = 0;
  double fraction = 0;
  double owed = 0;  ///< In rows.
  int64_t units = 0;
};

/// Each unit goes to the split that is owed most. What rounding leaves of one class carries over to
/// the next, so that many small classes still give the right total.
void deal(const std::vector<Unit>& units, std::vector<Share> shares, const Names& splits) {
  for (const Unit& unit : units) {
    const auto rows = static_cast<double>(unit.items.size());
    for (Share& share : shares) share.owed += share.fraction * rows;
    Share& taker = *std::ranges::max_element(shares, {}, &Share::owed);
    taker.owed -= rows;
    ++taker.units;
    for (Item* item : unit.items) item->split = taker.split;
  }
  for (const Share& share : shares) {
    if (share.units > 0) continue;
    const char* noun = units.front().items.front()->group == no_name ? "image" : "group";
    const bool has_twins = std::ranges::any_of(units, [](const Unit& unit) {
      return std::ranges::any_of(unit.items,
                                 [](const Item* item) { return item->twins != no_name; });
    });
    throw InputError(
        "the split {} would get none of the {}{}; choose other fractions or fewer folds",
        splits[share.split], count_of(std::ssize(units), noun),
        has_twins ? " that remain once identical images count as one" : "");
  }
}

std::string fold_name(int64_t fold) {
  return fmt::format("fold{}", fold);
}

}  // namespace

void share_out(const Partition& partition, const Catalogue& catalogue, std::vector<Item*> items,
               Names& splits) {
  const int32_t train = items.front()->split;
  std::vector<Unit> units = shuffled_units(items, catalogue, partition.seed);
  const auto deal_to = [&](const std::vector<Share>& shares) {
    deal(units, shares, splits);
    spread_rare_labels(catalogue.targets, units, transformed(shares, &Share::split), train);
  };
  // The test split comes first, so that it stays the same whatever becomes of the rest.
  const double rest = 1 - partition.test_fraction;
  if (partition.test_fraction > 0) {
    deal_to({{train, rest}, {splits.add("test"), partition.test_fraction}});
    std::erase_if(units, [&](const Unit& unit) { return unit.items.front()->split != train; });
  }
  if (partition.val_fraction > 0) {
    const double val = partition.val_fraction / rest;
    deal_to({{train, 1 - val}, {splits.add("val"), val}});
  }
  std::vector<Share> folds;
  for (int64_t fold = 0; fold < partition.folds; ++fold) {
    folds.push_back({splits.add(fold_name(fold)), 1 / static_cast<double>(partition.folds)});
  }
  if (!folds.empty()) deal_to(folds);
}

std::string split_to_share(const std::vector<std::string>& splits, const Partition& partition) {
  const auto refuse_if_taken = [&](bool is_asked, const std::string& name, const char* flag) {
    if (!is_asked || !is_among(name, splits)) return;
    throw InputError(
        "the source already has the split {}; leave out {}, or give only its training part", name,
        flag);
  };
  refuse_if_taken(partition.test_fraction > 0, "test", "--test-fraction");
  refuse_if_taken(partition.val_fraction > 0, "val", "--val-fraction");
  for (int64_t fold = 0; fold < partition.folds; ++fold) {
    refuse_if_taken(true, fold_name(fold), "--folds");
  }
  if (splits.size() == 1) return splits.front();
  const auto training =
      filtered(splits, [](const std::string& name) { return contains(lowercase(name), "train"); });
  if (training.size() == 1) return training.front();
  throw InputError(
      "fractions and folds are taken from the training split, and it is unclear which of {} that "
      "is; name it with --split train=PATH",
      join(splits));
}

}  // namespace convoy
