#include "convoy/data/describe.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "split.h"

namespace convoy {
namespace {

/// In a file that names no classes, a label from here on is taken for a mistake.
constexpr int64_t max_unnamed_classes = 1 << 20;
constexpr int64_t max_listed_classes = 20;

struct LabelCounts {
  std::vector<int64_t> by_class;
  int64_t invalid = 0;
};

/// Calls visit(row, label) for each row whose label is a whole number in [0, limit).
template <class Visit>
void visit_labels(const h5::Array& labels, int64_t limit, const Visit& visit) {
  constexpr int64_t rows_per_read = 1 << 16;
  std::vector<double> values;
  for (int64_t first = 0; first < labels.shape()[0]; first += rows_per_read) {
    values.resize(std::min(rows_per_read, labels.shape()[0] - first));
    labels.read({first, first + std::ssize(values)}, values.data());
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (is_label(values[i], limit)) visit(first + i, static_cast<int64_t>(values[i]));
    }
  }
}

LabelCounts count_labels(const h5::Array& labels, int64_t classes) {
  LabelCounts counts{.by_class = std::vector<int64_t>(classes), .invalid = labels.shape()[0]};
  visit_labels(labels, classes > 0 ? classes : max_unnamed_classes, [&](int64_t, int64_t label) {
    if (label >= std::ssize(counts.by_class)) counts.by_class.resize(label + 1);
    ++counts.by_class[label];
    --counts.invalid;
  });
  return counts;
}

Tree describe_split(const h5::File& file, const std::string& name) {
  const Split split = open_split(file, {.file = file.place().file, .split = name});
  const h5::Group group = file.group(name);
  Tree result = Tree::table({{"samples", split.info.rows},
                             {"shape", Tree::list_of(split.info.image_shape)},
                             {"dtype", name_of(split.info.pixel_type)},
                             {"class_counts", Tree()},
                             {"invalid_labels", 0},
                             {"mean", group.attribute("mean")},
                             {"std", group.attribute("std")}});
  if (split.labels) {
    const LabelCounts counts = count_labels(*split.labels, std::ssize(split.info.classes));
    result.set("class_counts", Tree::list_of(counts.by_class));
    result.set("invalid_labels", counts.invalid);
  }
  return result;
}

Tree preprocessing_of(const h5::File& file) {
  Tree recorded = file.attribute("preprocessing");
  if (!recorded.is(Tree::Kind::text)) return recorded;
  try {
    return parse_json(recorded.text(), "preprocessing");
  } catch (const InputError&) {
    return recorded;  // Someone's own note is shown as it is.
  }
}

std::string format_value(const Tree& value) {
  if (value.is(Tree::Kind::text)) return value.text();
  if (value.is(Tree::Kind::real)) return format_fixed(value.real(), 4);
  std::vector<std::string> parts;
  for (const Tree& item : value.items()) parts.push_back(format_value(item));
  if (value.is(Tree::Kind::list)) return cat('[', join(parts), ']');
  if (!value.is(Tree::Kind::table)) return to_json(value);
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = cat(value.keys()[i], ": ", parts[i]);
  return join(parts, "; ");
}

/// Nothing for a null value.
std::string format_line(std::string_view name, const Tree& value) {
  constexpr size_t name_width = 16;
  if (value.is(Tree::Kind::null)) return "";
  return cat("  ", name, std::string(name_width - name.size(), ' '), format_value(value), '\n');
}

std::string format_classes(const std::vector<Tree>& classes) {
  std::vector<std::string> names;
  for (const Tree& name : classes) {
    names.push_back(std::ssize(names) < max_listed_classes ? name.text() : "...");
    if (std::ssize(names) > max_listed_classes) break;
  }
  return names.empty() ? "not named" : cat(classes.size(), " (", join(names), ')');
}

std::string format_counts(const Tree& counts, const std::vector<Tree>& classes) {
  if (counts.items().empty()) return "none";
  const auto [least, most] = std::ranges::minmax(counts.items(), {}, &Tree::integer);
  if (least.integer() == most.integer()) return cat(most.integer(), " in each class");
  if (std::ssize(counts.items()) > max_listed_classes) {
    return cat(least.integer(), " to ", most.integer(), " in a class");
  }
  std::vector<std::string> parts;
  for (size_t label = 0; label < counts.items().size(); ++label) {
    parts.push_back(cat(label < classes.size() ? classes[label].text() : cat(label), ": ",
                        counts.items()[label].integer()));
  }
  return join(parts);
}

std::string format_split(const std::string& name, const Tree& split, const Tree& classes) {
  Shape shape;
  for (const Tree& extent : split.at("shape").items()) shape.push_back(extent.integer());
  const Tree& invalid = split.at("invalid_labels");
  return cat('\n', name, ": ", count_of(split.at("samples").integer(), "sample"), " of ",
             format_shape(shape), ' ', split.at("dtype").text(), '\n',
             format_line("labels", format_counts(split.at("class_counts"), classes.items())),
             format_line("invalid labels", invalid.integer() > 0 ? invalid : Tree()),
             format_line("mean", split.at("mean")), format_line("std", split.at("std")));
}

}  // namespace

bool is_checkpoint_file(const Path& path) {
  const Tree kind = h5::File::open(path).attribute("kind");
  return kind.is(Tree::Kind::text) && kind.text() == "checkpoint";
}

Tree describe_dataset(const Path& path) {
  const h5::File file = open_dataset_file(path);
  Tree splits = Tree::table();
  for (const std::string& name : split_names(file)) splits.set(name, describe_split(file, name));
  return Tree::table({{"file", path.string()},
                      {"kind", "dataset"},
                      {"format_version", file.attribute("format_version")},
                      {"preprocessing", preprocessing_of(file)},
                      {"classes", Tree::list_of(class_names(file))},
                      {"splits", splits}});
}

std::string format_description(const Tree& description) {
  const Tree& classes = description.at("classes");
  const Tree& splits = description.at("splits");
  std::string text = cat(description.at("file").text(), ": dataset\n",
                         format_line("format version", description.at("format_version")),
                         format_line("preprocessing", description.at("preprocessing")),
                         format_line("classes", format_classes(classes.items())));
  for (const std::string& name : splits.keys())
    text += format_split(name, splits.at(name), classes);
  return text;
}

std::vector<std::vector<int64_t>> first_rows_by_class(const Path& path, const std::string& split,
                                                      int64_t classes, int64_t count) {
  const h5::File file = open_dataset_file(path);
  const Split arrays = open_split(file, {.file = path, .split = split});
  std::vector<std::vector<int64_t>> rows(classes);
  if (!arrays.labels) return rows;
  visit_labels(*arrays.labels, classes, [&](int64_t row, int64_t label) {
    if (std::ssize(rows[label]) < count) rows[label].push_back(row);
  });
  return rows;
}

std::string hdf5_version() {
  return h5::version();
}

}  // namespace convoy
