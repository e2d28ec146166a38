#include "balance.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace convoy {
namespace {

/// A smaller stratum would leave the seed too little to choose.
constexpr size_t least_stratum_units = 8;

/// Missing targets sort last.
double mean_target(const TargetTable& targets, const Unit& unit, int64_t column) {
  double sum = 0;
  int64_t known = 0;
  for (const Item* item : unit.items) {
    const float value = item->targets == no_name ? NAN : targets.row(item->targets)[column];
    if (std::isnan(value)) continue;
    sum += value;
    ++known;
  }
  return known > 0 ? sum / static_cast<double>(known) : std::numeric_limits<double>::infinity();
}

/// Halves the units at the median of each target in turn, as a k-d tree does.
void stratify_by_values(const TargetTable& targets, std::span<Unit> units, int64_t depth,
                        int32_t& strata) {
  if (units.size() < 2 * least_stratum_units) {
    for (Unit& unit : units) unit.label = strata;
    ++strata;
    return;
  }
  std::ranges::stable_sort(units, {}, [&](const Unit& unit) {
    return std::pair(mean_target(targets, unit, depth % targets.width), unit.rank);
  });
  stratify_by_values(targets, units.first(units.size() / 2), depth + 1, strata);
  stratify_by_values(targets, units.subspan(units.size() / 2), depth + 1, strata);
}

/// Which units have which labels.
struct LabelIndex {
  LabelIndex(const TargetTable& targets, const std::vector<Unit>& units)
      : labels_of(units.size()), units_with(targets.width), rarest_first(targets.width) {
    for (size_t unit = 0; unit < units.size(); ++unit) {
      for (int64_t label = 0; label < targets.width; ++label) {
        const double share = mean_target(targets, units[unit], label);
        if (share > 0 && share <= 1) units_with[label].push_back(unit);
      }
    }
    std::iota(rarest_first.begin(), rarest_first.end(), 0);
    std::ranges::stable_sort(rarest_first, {},
                             [&](size_t label) { return units_with[label].size(); });
    for (const size_t label : rarest_first) {
      for (const size_t unit : units_with[label]) labels_of[unit].push_back(label);
    }
  }

  std::vector<std::vector<size_t>> labels_of;  ///< By unit, with the rarest label first.
  std::vector<std::vector<size_t>> units_with;
  std::vector<size_t> rarest_first;
};

/// A stratum has the units with the same labels. Strata are sorted by their rarest label, and then
/// by the next.
void stratify_by_labels(const TargetTable& targets, std::vector<Unit>& units) {
  const LabelIndex index(targets, units);
  std::map<std::vector<size_t>, int32_t> strata;
  for (const std::vector<size_t>& labels : index.labels_of) strata[labels] = 0;
  int32_t count = 0;
  for (auto& [labels, stratum] : strata) stratum = count++;
  for (size_t unit = 0; unit < units.size(); ++unit)
    units[unit].label = strata[index.labels_of[unit]];
}

class LabelSpreader {
 public:
  LabelSpreader(const TargetTable& targets, const std::vector<Unit>& units)
      : units_(units), index_(targets, units) {
    for (size_t unit = 0; unit < units.size(); ++unit) count(unit, 1);
  }

  void spread(const std::vector<int32_t>& splits, int32_t training) {
    for (const size_t label : index_.rarest_first) {
      const bool is_single = index_.units_with[label].size() == 1;
      for (const int32_t split : splits) {
        if (counts_[{split, label}] == 0 && (!is_single || split == training)) bring(label, split);
      }
    }
  }

 private:
  int32_t split_of(size_t unit) const { return units_[unit].items.front()->split; }

  void count(size_t unit, int64_t change) {
    for (const size_t label : index_.labels_of[unit]) counts_[{split_of(unit), label}] += change;
  }

  /// Whether its split keeps every label without it, apart from one that only this unit has.
  bool can_spare(size_t unit, bool may_lose_single) {
    return std::ranges::all_of(index_.labels_of[unit], [&](size_t label) {
      return counts_[{split_of(unit), label}] > 1 ||
             (may_lose_single && index_.units_with[label].size() == 1);
    });
  }

  void move(size_t unit, int32_t split) {
    count(unit, -1);
    for (Item* item : units_[unit].items) item->split = split;
    count(unit, 1);
  }

  /// The unit that goes back in exchange is the nearest in size, so that the shares hold.
  void bring(size_t label, int32_t split) {
    const std::vector<size_t>& holders = index_.units_with[label];
    const auto given = std::ranges::find_if(
        holders, [&](size_t unit) { return can_spare(unit, holders.size() == 1); });
    if (given == holders.end()) return;
    const auto misfit = [&](size_t unit) {
      return std::pair(std::abs(std::ssize(units_[unit].items) - std::ssize(units_[*given].items)),
                       units_[unit].rank);
    };
    std::optional<size_t> taken;
    for (size_t unit = 0; unit < units_.size(); ++unit) {
      if (split_of(unit) != split || (taken && misfit(*taken) <= misfit(unit))) continue;
      if (can_spare(unit, false)) taken = unit;
    }
    if (taken) move(*taken, split_of(*given));
    move(*given, split);
  }

  const std::vector<Unit>& units_;
  LabelIndex index_;
  std::map<std::pair<int32_t, size_t>, int64_t> counts_;  // of units, by split and label
};

}  // namespace

void stratify_by_targets(const TargetTable& targets, std::vector<Unit>& units) {
  if (targets.values.empty() || units.front().label != no_name) return;
  if (targets.kind == TargetKind::labels) return stratify_by_labels(targets, units);
  int32_t strata = 0;
  stratify_by_values(targets, units, 0, strata);
}

void spread_rare_labels(const TargetTable& targets, const std::vector<Unit>& units,
                        const std::vector<int32_t>& splits, int32_t training) {
  if (targets.kind == TargetKind::labels) LabelSpreader(targets, units).spread(splits, training);
}

}  // namespace convoy
