#include "convoy/data/foreign/label_file.h"

#include "convoy/base/text.h"
#include "labels.h"

namespace convoy {

std::optional<StoredLabels> read_label_file(const Path& path, const std::string& array,
                                            const std::string& split, int64_t rows) {
  const h5::File file = open_dataset_file(path);
  const std::string name = array.empty() ? find_labels_alone(file, split) : array;
  if (name.empty()) return std::nullopt;
  Labels labels(file.array(name), {}, rows, 0);
  labels.require_written(rows);
  const std::string& found = labels.array().place().path;
  StoredLabels stored{fmt::format("{} in {}", found, path), std::vector<double>(rows)};
  labels.read({0, rows}, stored.numbers.data());
  if (found != "/classes") stored.classes = class_names(file);
  return stored;
}

}  // namespace convoy
