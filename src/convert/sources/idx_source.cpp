// MNIST-like IDX files: <set>-images-idx3-ubyte and <set>-labels-idx1-ubyte for each split.
#include <algorithm>
#include <map>

#include "convoy/io/text/utf8.h"
#include "row_reader.h"
#include "source.h"

namespace convoy {
namespace {

struct IdxPair {
  ArrayFile images;
  ArrayFile labels;
};

/// By the <set> of their names.
using IdxSets = std::map<std::string, IdxPair>;

/// Notes `file` in `sets`. False if it has no IDX name, or is another spelling of a noted file.
bool note_idx_file(IdxSets& sets, const ArrayFile& file) {
  std::string name = lowercase(file.base());
  std::ranges::replace(name, '.', '-');
  if (name.ends_with("-gz")) name.resize(name.size() - 3);
  for (const auto& [ending, member] : {std::pair{"-images-idx3-ubyte", &IdxPair::images},
                                       std::pair{"-labels-idx1-ubyte", &IdxPair::labels}}) {
    if (!name.ends_with(ending) || name.rfind(ending) == 0) continue;
    ArrayFile& noted = sets[name.substr(0, name.rfind(ending))].*member;
    if (noted.files != nullptr) return false;
    noted = file;
    return true;
  }
  return false;
}

std::string split_of_idx_set(const std::string& set) {
  const std::string last_word = split(set, '-').back();
  if (last_word == "t10k" || last_word == "test") return "test";
  return last_word == "train" ? "train" : as_utf8(set);
}

Shape read_idx_header(Stream& stream, int rank) {
  constexpr char unsigned_byte_code = 0x08;
  const std::string magic = stream.read_exactly(4);
  if (magic[0] != 0 || magic[1] != 0) throw InputError("it is not an IDX file");
  if (magic[2] != unsigned_byte_code) throw InputError("its values are not unsigned bytes");
  if (magic[3] != rank) throw InputError("its array has rank {}, not {}", int{magic[3]}, rank);
  std::vector<double> extents(rank);
  read_values(stream.read_exactly(4L * rank), {'u', 4, true}, extents);
  Shape shape(extents.begin(), extents.end());
  if (std::ranges::min(shape) == 0) throw InputError("it is empty: {}", format_shape(shape));
  try {
    element_count(shape);
  } catch (const InputError&) {
    throw InputError("its header gives the impossible shape {}", format_shape(shape));
  }
  check_row_count(shape[0]);
  return shape;
}

std::vector<double> read_idx_labels(Stream& stream) {
  const std::string bytes = stream.read_exactly(read_idx_header(stream, 1)[0]);
  require_end(stream);
  std::vector<double> labels(bytes.size());
  read_values(bytes, {}, labels);
  return labels;
}

void add_idx_pair(const IdxPair& pair, const std::string& split, Catalogue& catalogue) {
  const std::vector<double> labels = pair.labels.read(read_idx_labels);
  const Shape shape = pair.images.read([](Stream& stream) { return read_idx_header(stream, 3); });
  if (shape[0] != std::ssize(labels)) {
    throw InputError(
        "{} has {} images, but {} has {} labels; check that both files belong to the same dataset",
        pair.images.name(), shape[0], pair.labels.name(), labels.size());
  }
  catalogue.add_rows(
      open_rows(pair.images, {.header_bytes = 16, .rows = shape[0], .axes = {shape, "nhw"}}),
      shape[0], split, catalogue.numbered_labels(labels, {}, pair.labels.name()));
}

}  // namespace

bool add_idx_files(FileSet& files, Catalogue& catalogue) {
  IdxSets sets;
  std::vector<std::string> others;
  const bool has_images = std::ranges::any_of(files.entries(), &FileEntry::is_image);
  for (size_t index = 0; index < files.entries().size(); ++index) {
    const std::string& path = files.entries()[index].path;
    const bool is_stray = has_images && contains(path, "/");
    if (is_stray || !note_idx_file(sets, {&files, index})) others.push_back(path);
  }
  if (sets.empty()) return false;
  report_left_out("second copies of IDX files, and other files", others);

  std::map<std::string, std::string> file_of_split;
  for (const auto& [set, pair] : sets) {
    if (pair.labels.files == nullptr) {
      throw InputError("{} needs {}-labels-idx1-ubyte beside it", pair.images.name(), set);
    }
    if (pair.images.files == nullptr) {
      throw InputError("{} needs {}-images-idx3-ubyte beside it", pair.labels.name(), set);
    }
    const auto [split, is_new] = file_of_split.emplace(split_of_idx_set(set), pair.images.name());
    if (!is_new) {
      throw InputError(
          "{} and {} would both be the split {}; keep each dataset in a folder of its own",
          split->second, pair.images.name(), split->first);
    }
    add_idx_pair(pair, split->first, catalogue);
  }
  catalogue.kinds.insert("IDX files");
  return true;
}

}  // namespace convoy
