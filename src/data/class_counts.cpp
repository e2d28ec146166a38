#include <algorithm>

#include "convoy/data/dataset.h"

namespace convoy {

std::vector<double> count_classes(Dataset& dataset, int64_t classes) {
  constexpr int64_t bytes_per_read = 1 << 20;
  const DatasetInfo& info = dataset.info();
  const Field counted = info.fields().at(1);  // the extra, or else the label
  RowBuffer buffer({counted}, ceil_div(bytes_per_read, counted.bytes()));
  const auto* labels = buffer.find<int32_t>(field::label);
  const auto* targets = buffer.find<float>(field::targets);
  const auto* masks = buffer.find<uint16_t>(field::mask);
  std::vector<double> counts(classes);
  for (int64_t first = 0; first < info.rows; first += buffer.rows()) {
    const Range rows{first, std::min(first + buffer.rows(), info.rows)};
    dataset.read(rows, buffer, 0);
    const int64_t values = rows.size() * element_count(counted.shape);
    for (int64_t i = 0; i < values; ++i) {
      if (labels != nullptr) ++counts.at(labels[i]);
      if (targets != nullptr) counts[i % classes] += targets[i];
      if (masks != nullptr && masks[i] > 0) ++counts.at(masks[i] - 1);
    }
  }
  return counts;
}

}  // namespace convoy
