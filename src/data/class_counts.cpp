#include <algorithm>

#include "convoy/data/dataset.h"
#include "convoy/io/unaligned.h"

namespace convoy {

void Dataset::read_answers(Range rows, std::byte* extras, int32_t* labels) {
  std::vector<std::byte> row(info().row_bytes());
  for (int64_t i = 0; i < rows.size(); ++i) {
    read({rows.begin + i, rows.begin + i + 1}, row.data(), labels + i);
    std::copy(row.begin() + info().image_bytes(), row.end(), extras + i * info().extra_bytes());
  }
}

std::vector<double> count_classes(Dataset& dataset, int64_t classes) {
  constexpr int64_t bytes_per_read = 1 << 20;
  const DatasetInfo& info = dataset.info();
  const int64_t step = ceil_div(bytes_per_read, info.extra_bytes() + size_of(DType::i32));
  std::vector<std::byte> extras(step * info.extra_bytes());
  std::vector<int32_t> labels(step);
  std::vector<double> counts(classes);
  for (int64_t first = 0; first < info.rows; first += step) {
    const int64_t rows = std::min(step, info.rows - first);
    dataset.read_answers({first, first + rows}, extras.data(), labels.data());
    const int64_t values = rows * element_count(info.extra_shape);
    for (int64_t i = 0; i < values; ++i) {
      if (info.extra_shape.empty()) {
        ++counts.at(labels[i]);
      } else if (info.extra_type == DType::f32) {
        counts[i % classes] += load_unaligned<float>(extras.data(), i);
      } else if (const auto label = load_unaligned<uint16_t>(extras.data(), i); label > 0) {
        ++counts.at(label - 1);
      }
    }
  }
  return counts;
}

}  // namespace convoy
