#include <cmath>

#include "convoy/data/cases.h"
#include "visit_rows.h"

namespace convoy {

std::vector<double> count_classes(Dataset& dataset, int64_t classes) {
  if (dataset.cases() != nullptr && dataset.info().extra.name == field::mask) {
    std::vector<double> positions = dataset.cases()->class_positions();
    positions.resize(classes);
    return positions;
  }
  const Field counted = dataset.info().fields().at(1);  // the extra, or else the label
  const int64_t values = element_count(counted.shape);
  std::vector<double> counts(classes);
  std::vector<double> missing(classes);
  visit_rows(dataset, {counted}, [&](int64_t, const RowBuffer& buffer, int64_t place) {
    const auto* labels = buffer.find<int32_t>(field::label, place);
    const auto* targets = buffer.find<float>(field::targets, place);
    const auto* masks = buffer.find<uint16_t>(field::mask, place);
    for (int64_t i = 0; i < values; ++i) {
      if (labels != nullptr) ++counts.at(labels[i]);
      if (targets != nullptr && std::isnan(targets[i])) ++missing[i % classes];
      if (targets != nullptr && !std::isnan(targets[i])) counts[i % classes] += targets[i];
      if (masks != nullptr && masks[i] > 0) ++counts.at(masks[i] - 1);
    }
  });
  // A missing target is taken to be like the known ones, which keeps their share of positives.
  const auto rows = static_cast<double>(dataset.info().rows);
  for (int64_t c = 0; c < classes; ++c) {
    if (missing[c] > 0 && missing[c] < rows) counts[c] = counts[c] * rows / (rows - missing[c]);
  }
  return counts;
}

}  // namespace convoy
