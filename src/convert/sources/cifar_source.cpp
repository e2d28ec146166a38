// The binary versions of CIFAR-10 and CIFAR-100. A row is a label byte, or a coarse and a fine one,
// and then the red, green and blue planes.
#include <algorithm>

#include "convoy/base/log.h"
#include "convoy/io/text/utf8.h"
#include "row_reader.h"
#include "source.h"

namespace convoy {
namespace {

constexpr int64_t cifar_pixel_bytes = 3L * 32 * 32;

using FilesByName = std::map<std::string, ArrayFile>;

std::vector<std::string> read_class_list(const FilesByName& files, const std::string& name) {
  std::vector<std::string> classes;
  if (!files.contains(name)) return classes;
  const auto whole = [](Stream& stream) { return stream.read_up_to(1 << 20); };
  for (const std::string& line : split(files.at(name).read(whole), '\n')) {
    if (!trim(line).empty()) classes.push_back(as_utf8(trim(line)));
  }
  return classes;
}

void add_batch(const ArrayFile& file, int64_t label_bytes, const std::vector<std::string>& classes,
               Catalogue& catalogue) {
  const int64_t row_bytes = label_bytes + cifar_pixel_bytes;
  const std::vector<double> labels = file.read([&](Stream& stream) {
    std::vector<double> found;
    for (std::string row; !(row = stream.read_up_to(row_bytes)).empty();) {
      if (std::ssize(row) < row_bytes) throw InputError("it is truncated; download it again");
      found.push_back(static_cast<uint8_t>(row[label_bytes - 1]));
    }
    if (found.empty()) throw InputError("it is empty; download it again");
    return found;
  });
  const int64_t rows = std::ssize(labels);
  const RowFormat format{
      .label_bytes = label_bytes, .rows = rows, .axes = {{rows, 3, 32, 32}, "nchw"}};
  catalogue.add_rows(open_rows(file, format), rows,
                     file.base().starts_with("test") ? "test" : "train",
                     catalogue.numbered_labels(labels, classes, file.name()));
}

}  // namespace

bool add_cifar_batches(FileSet& files, Catalogue& catalogue) {
  if (std::ranges::any_of(files.entries(), &FileEntry::is_image)) return false;
  FilesByName by_name;
  for (size_t index = 0; index < files.entries().size(); ++index) {
    const ArrayFile file{&files, index};
    by_name.emplace(file.base(), file);
  }
  const bool has_hundred = by_name.contains("fine_label_names.txt");
  const auto is_batch = [&](const std::string& name) {
    if (has_hundred) return name == "train.bin" || name == "test.bin";
    return name == "test_batch.bin" || (name.starts_with("data_batch_") && name.ends_with(".bin"));
  };
  const std::string class_list = has_hundred ? "fine_label_names.txt" : "batches.meta.txt";
  const std::vector<std::string> classes = read_class_list(by_name, class_list);
  const size_t before = catalogue.items.size();
  std::vector<std::string> others;
  for (const auto& [name, file] : by_name) {
    if (is_batch(name)) add_batch(file, has_hundred ? 2 : 1, classes, catalogue);
    if (!is_batch(name) && name != class_list) others.push_back(name);
  }
  if (catalogue.items.size() > before) {
    for (int batch = 1; batch <= 5 && !has_hundred; ++batch) {
      const std::string name = fmt::format("data_batch_{}.bin", batch);
      if (!by_name.contains(name)) log_warning("CIFAR-10's {} is missing", name);
    }
    report_left_out("files that are not CIFAR batches", others);
    catalogue.kinds.insert("CIFAR batches");
    return true;
  }
  if (!by_name.contains("data_batch_1")) return false;
  throw InputError("{} is a Python pickle; download CIFAR's binary version instead",
                   by_name.at("data_batch_1").name());
}

}  // namespace convoy
