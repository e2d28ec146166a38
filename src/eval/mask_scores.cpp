#include "mask_scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace convoy {
namespace {

/// A case's name, its mean and its two lists cost about as much as so many of its classes.
constexpr int64_t values_beside_classes = 6;

int64_t most_described_cases(int64_t classes) {
  constexpr int64_t most_values = 1 << 17;
  return ceil_div(most_values, classes + values_beside_classes);
}

double mean_of_defined(std::span<const double> values) {
  MeanOverClasses mean;
  for (const double value : values) mean.add(value);
  return mean.mean();
}

}  // namespace

void MaskScores::Counts::add(const Counts& more) {
  labels += more.labels;
  predictions += more.predictions;
  hits += more.hits;
}

double MaskScores::Counts::dice() const {
  return static_cast<double>(2 * hits) / static_cast<double>(labels + predictions);
}

double MaskScores::Counts::iou() const {
  return static_cast<double>(hits) / static_cast<double>(labels + predictions - hits);
}

MaskScores::MaskScores(int64_t classes, const Cases& cases, Confusion& confusion)
    : cases_(cases),
      confusion_(confusion),
      present_(classes),
      totals_(classes),
      dice_(checked_mul(cases.count(), classes - 1)) {}

/// Masks consist of long runs, each of which is counted at once.
void MaskScores::add(std::span<const uint16_t> mask, std::span<const uint16_t> predicted) {
  for (size_t first = 0, end = 0; first < mask.size(); first = end) {
    const uint16_t guess = predicted[first];
    while (end < mask.size() && mask[end] == mask[first] && predicted[end] == guess) ++end;
    if (mask[first] == 0) continue;
    const int label = mask[first] - 1;
    const auto length = static_cast<int64_t>(end - first);
    present_.at(label).labels += length;
    present_[guess].predictions += length;
    if (guess == label) present_[label].hits += length;
    confusion_.add(label, guess, length);
  }
}

void MaskScores::end_case(int64_t index) {
  for (int64_t c = 0; c < std::ssize(totals_); ++c) {
    if (c > 0) dice_[index * foreground_classes() + c - 1] = present_[c].dice();
    totals_[c].add(std::exchange(present_[c], {}));
  }
}

void MaskScores::collect(Communicator& ranks, const CaseOwners& owners) {
  collect_rows(ranks, dice_, foreground_classes(), [&](int rank) { return owners.cases_of(rank); });
  std::vector<Counts> all(totals_.size() * ranks.size());
  ranks.all_gather(totals_.data(), all.data(), std::ssize(totals_) * int64_t{sizeof(Counts)});
  std::ranges::fill(totals_, Counts());
  for (size_t i = 0; i < all.size(); ++i) totals_[i % totals_.size()].add(all[i]);
}

std::vector<std::string> MaskScores::metric_names() {
  return {"accuracy", "mean_iou", "dice", "case_dice"};
}

std::vector<double> MaskScores::metrics() const {
  Counts all;
  for (const Counts& counts : totals_) all.add(counts);
  return {static_cast<double>(all.hits) / static_cast<double>(std::max<int64_t>(all.labels, 1)),
          mean_of_defined(transformed(totals_, &Counts::iou)),
          mean_of_defined(transformed(totals_, &Counts::dice)), mean_of_defined(dice_)};
}

std::span<const double> MaskScores::dice_in(int64_t index) const {
  return std::span(dice_).subspan(index * foreground_classes(), foreground_classes());
}

void MaskScores::describe_classes(std::vector<Tree>& classes) const {
  for (int64_t c = 0; c < std::ssize(totals_); ++c) {
    const Counts& counts = totals_[c];
    describe_hits(static_cast<double>(counts.labels), static_cast<double>(counts.predictions),
                  static_cast<double>(counts.hits), classes[c]);
    classes[c].set("iou", counts.iou());
    MeanOverClasses dice;
    for (int64_t index = 0; c > 0 && index < cases_.count(); ++index) {
      dice.add(dice_in(index)[c - 1]);
    }
    classes[c].set("case_dice", dice.mean());
  }
}

Tree MaskScores::describe_cases() const {
  std::vector<double> means(cases_.count());
  for (int64_t index = 0; index < cases_.count(); ++index) {
    means[index] = mean_of_defined(dice_in(index));
  }
  std::vector<int64_t> listed(cases_.count());
  std::iota(listed.begin(), listed.end(), 0);
  if (const int64_t most = most_described_cases(std::ssize(totals_)); cases_.count() > most) {
    std::ranges::nth_element(listed, listed.begin() + most, {}, [&](int64_t index) {
      return std::pair(std::isnan(means[index]) ? INFINITY : means[index], index);
    });
    listed.resize(most);
    std::ranges::sort(listed);
  }
  Tree cases = Tree::list();
  for (const int64_t index : listed) {
    cases.push(Tree::table({{"name", cases_.at(index).name},
                            {"dice", means[index]},
                            {"classes", Tree::list_of(dice_in(index))}}));
  }
  return cases;
}

int64_t MaskScores::host_bytes(int64_t classes, int64_t cases, int ranks) {
  // describe_cases() and a copy or two of it, on the way to a file.
  constexpr int64_t bytes_per_described_value = 3 * sizeof(Tree) + 64;
  const int64_t described = std::min(cases, most_described_cases(classes));
  return checked_mul(cases, (classes + 1) * int64_t{sizeof(double)}) +
         (ranks + 2) * classes * int64_t{sizeof(Counts)} +
         described * (classes + values_beside_classes) * bytes_per_described_value;
}

}  // namespace convoy
