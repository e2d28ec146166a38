#include "duplicates.h"

#include <algorithm>

#include "convoy/base/log.h"
#include "convoy/base/text.h"
#include "convoy/data/foreign/names.h"

namespace convoy {
namespace {

/// Pairs of identical images.
struct Repeats {
  int64_t count = 0;
  std::string example;

  void add(const Item& item, const Item& same, int64_t images) {
    if (count == 0) example = fmt::format("such as {} and {}", item.name(), same.name());
    count += images;
  }
};

bool have_same_answer(const Item& a, const Item& b, const TargetTable& targets) {
  return a.label == b.label && targets.are_same(a.targets, b.targets);
}

}  // namespace

std::vector<std::vector<size_t>> Duplicates::sets_among(const std::vector<Item>& items) const {
  std::vector<size_t> sorted;
  for (size_t item = 0; item < items.size(); ++item) {
    if (!items[item].is_left_out) sorted.push_back(item);
  }
  const auto hash_of = [&](size_t item) { return images_[item].hash; };
  std::ranges::stable_sort(sorted, {}, hash_of);
  std::vector<std::vector<size_t>> sets;
  for (auto first = sorted.begin(), end = first; first != sorted.end(); first = end) {
    end = std::find_if(first, sorted.end(),
                       [&](size_t item) { return hash_of(item) != hash_of(*first); });
    if (end - first > 1) sets.emplace_back(first, end);
  }
  std::ranges::sort(sets);
  return sets;
}

bool Duplicates::mark_twins(std::vector<Item>& items) const {
  int32_t number = 0;
  for (const std::vector<size_t>& set : sets_among(items)) {
    for (const size_t item : set) {
      if (!images_[item].is_black || items[item].group == no_name) items[item].twins = number;
    }
    ++number;
  }
  return number > 0;
}

bool Duplicates::repeat_by_nature(const Catalogue& catalogue) const {
  constexpr size_t few_rows = 32;
  // A few copies that disagree are mistakes in the labels.
  constexpr size_t least_percent_disagreeing = 10;
  if (catalogue.numbers_shape().empty()) return false;
  const std::vector<Item>& items = catalogue.items;
  const std::vector<std::vector<size_t>> sets = sets_among(items);
  size_t repeats = 0;
  size_t disagreeing = 0;
  for (const std::vector<size_t>& set : sets) {
    repeats += set.size() - 1;
    // A competition's test rows have no answers to compare.
    const std::vector<size_t> answered = filtered(set, [&](size_t item) {
      return items[item].label != no_name || items[item].targets != no_name;
    });
    const auto agrees = [&](size_t item) {
      return have_same_answer(items[answered[0]], items[item], catalogue.targets);
    };
    if (!std::ranges::all_of(answered, agrees)) ++disagreeing;
  }
  const size_t rows = catalogue.remaining_items().size();
  return 2 * repeats > rows && (rows - repeats <= few_rows ||
                                100 * disagreeing > least_percent_disagreeing * sets.size());
}

void Duplicates::warn_of_black_ends(const std::vector<Item>& items) const {
  constexpr int64_t least_rows = 8;
  constexpr int64_t least_percent = 10;
  int64_t black = 0;
  for (size_t index = 0; index < items.size(); ++index) {
    const Item& item = items[index];
    if (item.position == 0) black = 0;
    black = item.file.empty() && images_[index].is_black ? black + 1 : 0;
    if (index + 1 < items.size() && items[index + 1].reader == item.reader) continue;
    const int64_t rows = item.position + 1;
    if (black < least_rows || black == rows || 100 * black < least_percent * rows) continue;
    log_warning(
        "the last {} of {} images are black, from {} on; if the program that wrote them stopped "
        "early, write them again",
        black, rows, items[index + 1 - black].name());
  }
}

void Duplicates::report(const Catalogue& catalogue, const Arrangement& arrangement) const {
  const std::vector<Item>& items = catalogue.items;
  const std::vector<SplitSize>& splits = arrangement.sizes;
  const char* noun = catalogue.numbers_shape().empty() ? "image" : "row";
  Repeats all;
  std::map<std::pair<size_t, size_t>, Repeats> by_splits;
  for (const std::vector<size_t>& set : sets_among(items)) {
    all.add(items[set[0]], items[set[1]], std::ssize(set) - 1);
    std::map<size_t, std::vector<size_t>> in_split;
    for (const size_t item : set) in_split[arrangement.places[item].split].push_back(item);
    for (const auto& [split, own] : in_split) {
      for (const auto& [other, theirs] : in_split) {
        if (other != split)
          by_splits[{split, other}].add(items[own[0]], items[theirs[0]], std::ssize(own));
      }
    }
  }
  if (all.count == 0) return;
  log_info("found {} among the {}s, {}{}", count_of(all.count, "duplicate"), noun, all.example,
           by_splits.empty() ? "; all are kept, and none lies in two splits" : "; all are kept");
  const char* advice =
      repeat_by_nature(catalogue)
          ? "The features seem to repeat by their nature, so the scores hold only for new rows "
            "that repeat them too. If the rows are copies, remove those"
          : "Scores will look better than they are; remove those from one of the two splits";
  for (const auto& [pair, repeats] : by_splits) {
    // Each pair of splits is told once, from the side that is held out.
    const auto [split, other] = pair;
    const bool trains = role_of_split(splits[split].name) == SplitRole::training;
    const bool other_trains = role_of_split(splits[other].name) == SplitRole::training;
    if (trains != other_trains ? trains : split < other) continue;
    log_warning("{} of the {} in {}{} identical to one in {}, {}. {}", repeats.count,
                count_of(splits[split].rows, noun), splits[split].name,
                repeats.count == 1 ? " is" : " are", splits[other].name, repeats.example, advice);
  }
}

}  // namespace convoy
