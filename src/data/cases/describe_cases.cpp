#include "convoy/data/describe_cases.h"

#include <algorithm>
#include <numeric>

#include "convoy/base/lists.h"
#include "convoy/base/text.h"
#include "convoy/data/cases.h"

namespace convoy {
namespace {

template <class Value>
AxisSpread<Value> spread_of(const Cases& cases, std::array<Value, 3> Case::*member) {
  AxisSpread<Value> spread;
  std::vector<Value> values(cases.count());
  for (size_t axis = 3 - cases.format().axes; axis < 3; ++axis) {
    for (int64_t index = 0; index < cases.count(); ++index) {
      values[index] = (cases.at(index).*member)[axis];
    }
    std::ranges::sort(values);
    if (values.front() <= 0) return {};
    spread.smallest.push_back(values.front());
    spread.median.push_back(values[values.size() / 2]);
    spread.largest.push_back(values.back());
  }
  return spread;
}

template <class Value>
Tree spread_tree(const AxisSpread<Value>& spread) {
  if (spread.median.empty()) return {};
  return Tree::table({{"smallest", Tree::list_of(spread.smallest)},
                      {"median", Tree::list_of(spread.median)},
                      {"largest", Tree::list_of(spread.largest)}});
}

std::string format_spacing(const std::vector<double>& spacing) {
  return join(transformed(spacing, [](double each) { return fmt::format("{:.4g}", each); }), "x");
}

template <class Value, class Format>
std::string format_spread(const AxisSpread<Value>& spread, const Format& format) {
  if (format(spread.smallest) == format(spread.largest)) return format(spread.median);
  return fmt::format("{} to {}, median {}", format(spread.smallest), format(spread.largest),
                     format(spread.median));
}

std::string format_shares(const std::vector<double>& positions,
                          const std::vector<std::string>& classes) {
  constexpr int64_t most_listed_classes = 20;
  const double total = std::max(std::reduce(positions.begin(), positions.end()), 1.0);
  std::vector<std::string> parts;
  for (size_t label = 0; label < positions.size(); ++label) {
    parts.push_back(fmt::format("{}: {:.3g}%",
                                label < classes.size() ? classes[label] : fmt::to_string(label),
                                100 * positions[label] / total));
  }
  return join_first(parts, ", ", most_listed_classes);
}

}  // namespace

CasesDescription describe_cases(StoredCases& cases, bool is_tiled) {
  CasesDescription result{is_tiled, spread_of(cases, &Case::extents),
                          spread_of(cases, &Case::spacing)};
  if (cases.info().stored_hash) result.class_positions = cases.class_positions();
  return result;
}

Tree to_tree(const CasesDescription& cases) {
  const std::vector<int64_t> positions =
      transformed(cases.class_positions, [](double count) { return static_cast<int64_t>(count); });
  return Tree::table({{"tiled", cases.is_tiled},
                      {"size", spread_tree(cases.size)},
                      {"spacing", spread_tree(cases.spacing)},
                      {"class_positions", positions.empty() ? Tree() : Tree::list_of(positions)}});
}

std::vector<std::pair<std::string, std::string>> description_lines(
    const CasesDescription& cases, const std::vector<std::string>& classes) {
  std::vector<std::pair<std::string, std::string>> lines;
  if (cases.is_tiled) lines.emplace_back("size", format_spread(cases.size, format_shape));
  if (!cases.spacing.median.empty()) {
    lines.emplace_back("spacing", format_spread(cases.spacing, format_spacing));
  }
  if (!cases.class_positions.empty()) {
    lines.emplace_back("masks", format_shares(cases.class_positions, classes));
  }
  return lines;
}

}  // namespace convoy
