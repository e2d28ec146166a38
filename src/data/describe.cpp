#include "convoy/data/describe.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cases/case_shard.h"
#include "convoy/data/features.h"
#include "convoy/data/foreign/names.h"
#include "foreign/array_names.h"
#include "shards.h"
#include "split.h"
#include "statistics.h"
#include "text/stored_text.h"
#include "visit_rows.h"

namespace convoy {
namespace {

/// In a file that names no classes, a label from here on is taken for a mistake.
constexpr int64_t max_unnamed_classes = 1 << 20;
constexpr int64_t max_listed_classes = 20;

/// Calls visit(label) for each row, with -1 where it has none that is valid.
template <class Visit>
void visit_labels(Split& split, const Visit& visit) {
  const int64_t classes = std::ssize(split.info().classes);
  const int64_t limit = classes > 0 ? classes : max_unnamed_classes;
  constexpr int64_t rows_per_read = 1 << 16;
  std::vector<double> values;
  for (int64_t first = 0; first < split.info().rows; first += rows_per_read) {
    values.resize(std::min(rows_per_read, split.info().rows - first));
    split.read_labels({first, first + std::ssize(values)}, values.data());
    for (const double value : values) {
      visit(is_label(value, limit) ? static_cast<int32_t>(value) : -1);
    }
  }
}

void add_label_counts(const std::vector<DatasetLocation>& shards, int64_t classes,
                      SplitDescription& result) {
  std::vector<int64_t>& counts = result.class_counts.emplace(classes);
  for (const DatasetLocation& shard : shards) {
    Split split(shard);
    visit_labels(split, [&](int32_t label) {
      if (label >= std::ssize(counts)) counts.resize(label + 1);
      ++(label < 0 ? result.invalid_labels : counts[label]);
    });
  }
}

/// What lies beside a split's images and labels.
std::vector<std::string> extras_of(const DatasetLocation& shard) {
  const h5::File file = open_dataset_file(shard.file);
  if (!find_image_tiles(file, shard).empty()) {
    std::vector<std::string> extras = filtered(file.group(shard.split).children(), [](auto& name) {
      return !is_among(name, {"image_tiles", "extents", "offsets", "summary"});
    });
    std::ranges::replace(extras, "mask_tiles", "masks");
    return extras;
  }
  const Path labels = Path(find_arrays(file, shard).labels).relative_path();
  std::vector<std::string> extras;
  if (!file.has_array(shard.split + "/images")) return extras;
  for (const std::string& name : file.group(shard.split).children()) {
    const std::string path = fmt::format("{}/{}", shard.split, name);
    if (name != "images" && path != labels && file.has_array(path)) extras.push_back(name);
  }
  return extras;
}

/// Null unless the split is in tiles, or `convert` has summarised its rows.
std::unique_ptr<StoredCases> open_converted_cases(DatasetLocation location,
                                                  const DatasetLocation& shard) {
  const h5::File file = open_dataset_file(shard.file);
  const bool is_tiled = !find_image_tiles(file, shard).empty();
  const bool is_summarised = shard.inputs.empty() && shard.labels.empty() && file.is_sealed() &&
                             file.has_array(shard.split + "/summary/foreground") &&
                             list_files(location.file).size() == 1;
  if (!is_tiled && !is_summarised) return nullptr;
  const bool has_masks = file.has_array(shard.split + (is_tiled ? "/mask_tiles" : "/masks"));
  location.content = {.kind = has_masks ? RowContent::Kind::mask : RowContent::Kind::nothing};
  return open_cases({location});
}

/// Where the array that would be the labels holds targets, the `location` then asks for no labels.
std::optional<TargetsDescription> describe_targets(const h5::File& file,
                                                   DatasetLocation& location) {
  if (is_stored_as_cases(location)) return std::nullopt;
  TargetSurvey survey;
  const std::optional<TargetArray> array =
      visit_target_rows(location, [&](std::span<const double> row) { survey.add(row); });
  if (!array || (survey.holds_classes() && !array->is_named_targets)) return std::nullopt;
  if (array->is_taken_for_labels && !survey.holds_classes()) {
    location.content.kind = RowContent::Kind::nothing;
  }
  const auto names = has_other_labels(location) ? std::vector<std::string>() : class_names(file);
  return TargetsDescription{array->kind.value_or(survey.kind()), survey.columns(names)};
}

SplitDescription describe_tokens(const h5::File& file, const DatasetLocation& location) {
  const h5::Array tokens = file.array(location.split + "/tokens");
  const DType wider = tokens.holds(DType::u16) ? DType::u16 : DType::i32;
  SplitDescription split{location.split, tokens.holds(DType::u8) ? DType::u8 : wider,
                         element_count(tokens.shape())};
  if (!file.has_array(location.split + "/lengths")) return split;
  const TextFacts facts = describe_text({{.file = file.place().file, .split = location.split}});
  split.records = Tree::table({{"count", facts.records},
                               {"response_tokens", facts.response_tokens},
                               {"longest", facts.longest_record}});
  return split;
}

/// Sets the `vocabulary`, and the `tokenizer` if the file stores one.
void add_vocabulary(const h5::File& file, DatasetDescription& dataset) {
  if (file.has_array("vocabulary"))
    dataset.vocabulary = element_count(file.array("vocabulary").shape());
  const std::vector<std::string> files = stored_tokenizer_files(file);
  if (!is_among(main_tokenizer_file, files)) return;
  DatasetInfo info;
  describe_vocabulary(file, info);
  dataset.vocabulary = info.vocabulary;
  dataset.tokenizer =
      Tree::table({{"files", Tree::list_of(files)}, {"hash", info.vocabulary_hash}});
}

SplitDescription describe_named_arrays(DatasetLocation location) {
  std::vector<std::string>& names = location.content.arrays;
  if (names.empty()) {
    names = array_names(open_dataset_file(find_shards({location})[0].file), location.split);
  }
  if (names.empty()) throw InputError("{}:{} holds no arrays", location.file, location.split);
  const DatasetInfo info = open_dataset(location)->info();
  SplitDescription split{.name = location.split,
                         .samples = info.rows,
                         .files = std::ssize(info.files),
                         .chunk_rows = info.chunk_rows,
                         .arrays = info.arrays};
  for (Field& array : split.arrays) array.name.erase(0, field::of_array("").size());
  return split;
}

SplitDescription describe_split(const h5::File& file, DatasetLocation location) {
  const std::string& name = location.split;
  if (is_file_of_arrays(file) || reads_arrays_alone(file, location)) {
    return describe_named_arrays(location);
  }
  if (file.has_array(name + "/tokens")) return describe_tokens(file, location);
  const std::optional<TargetsDescription> targets = describe_targets(file, location);
  const std::vector<DatasetLocation> shards = find_shards({location});
  const std::unique_ptr<StoredCases> cases = open_converted_cases(location, shards[0]);
  const bool is_tiled = cases && is_stored_as_cases(location);
  const DatasetInfo info = is_tiled ? cases->info() : open_dataset(location)->info();
  const bool has_group =
      file.kind_of(name) == h5::Kind::group && list_files(location.file).size() == 1;
  SplitDescription result{.name = name,
                          .dtype = info.pixel_type,
                          .samples = info.rows,
                          .shape = info.image_shape,
                          .mean = has_group ? file.group(name).attribute("mean") : Tree(),
                          .std = has_group ? file.group(name).attribute("std") : Tree(),
                          .files = std::ssize(info.files),
                          .chunk_rows = info.chunk_rows,
                          .extras = extras_of(shards[0])};
  result.targets = targets;
  if (cases) result.cases = describe_cases(*cases, is_tiled);
  if (info.has_labels) add_label_counts(shards, std::ssize(info.classes), result);
  return result;
}

Tree split_tree(const SplitDescription& split) {
  if (!split.arrays.empty()) {
    return Tree::table({{"samples", split.samples},
                        {"arrays", to_tree(split.arrays)},
                        {"files", split.files},
                        {"chunk_rows", split.chunk_rows}});
  }
  if (split.tokens) {
    Tree text = Tree::table({{"tokens", *split.tokens}, {"dtype", name_of(split.dtype)}});
    if (split.records.is(Tree::Kind::table)) text.set("records", split.records);
    return text;
  }
  Tree tree = Tree::table(
      {{"samples", split.samples},
       {"shape", Tree::list_of(split.shape)},
       {"dtype", name_of(split.dtype)},
       {"class_counts", split.class_counts ? Tree::list_of(*split.class_counts) : Tree()},
       {"invalid_labels", split.invalid_labels},
       {"targets", to_tree(split.targets)},
       {"mean", split.mean},
       {"std", split.std},
       {"files", split.files},
       {"chunk_rows", split.chunk_rows},
       {"extras", Tree::list_of(split.extras)}});
  if (split.cases) tree.set("cases", to_tree(*split.cases));
  return tree;
}

/// Sparse volumes have a mean and a deviation that four decimals would lose.
std::string format_statistic(double value) {
  return fmt::format("{:.{}f}", value, value != 0 && std::abs(value) < 0.01 ? 7 : 4);
}

std::string format_value(const Tree& value) {
  if (value.is(Tree::Kind::text)) return value.text();
  if (value.is(Tree::Kind::real)) return format_statistic(value.real());
  std::vector<std::string> parts = transformed(value.items(), format_value);
  if (value.is(Tree::Kind::list))
    return fmt::format("[{}]", join_first(parts, ", ", max_listed_classes));
  if (!value.is(Tree::Kind::table)) return to_json(value);
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = fmt::format("{}: {}", value.keys()[i], parts[i]);
  return join(parts, "; ");
}

/// Nothing for a null value.
std::string format_line(std::string_view name, const Tree& value) {
  return value.is(Tree::Kind::null) ? "" : fmt::format("  {:<16}{}\n", name, format_value(value));
}

std::string format_classes(const std::vector<std::string>& classes) {
  if (classes.empty()) return "not named";
  return fmt::format("{} ({})", classes.size(), join_first(classes, ", ", max_listed_classes));
}

/// In a dataset for regression, /classes names the targets.
bool has_values_to_predict(const SplitDescription& split) {
  if (split.class_counts || is_among("masks", split.extras)) return false;
  return split.targets ? split.targets->kind == TargetKind::values
                       : is_among("targets", split.extras);
}

std::string format_preprocessing(Tree record) {
  // Its line breaks show as in JSON.
  if (Tree* text = record.find(prompt_template_key)) *text = to_json(*text);
  const std::vector<std::string> features = feature_names(feature_columns_in(record));
  if (features.empty()) return format_line("preprocessing", record);
  record.erase(features_key);
  return format_line("preprocessing", record) + format_line("features", format_classes(features));
}

std::string format_counts(const std::vector<int64_t>& counts,
                          const std::vector<std::string>& classes) {
  if (counts.empty()) return "none";
  const auto [least, most] = std::ranges::minmax(counts);
  if (least == most) return fmt::format("{} in each class", most);
  if (std::ssize(counts) > max_listed_classes)
    return fmt::format("{} to {} in a class", least, most);
  std::vector<std::string> parts;
  for (size_t label = 0; label < counts.size(); ++label) {
    const std::string name = label < classes.size() ? classes[label] : fmt::to_string(label);
    parts.push_back(fmt::format("{}: {}", name, counts[label]));
  }
  return join(parts);
}

std::string format_heading(const SplitDescription& split) {
  if (!split.arrays.empty()) {
    return fmt::format("\n{}: {}\n", split.name, count_of(split.samples, "sample"));
  }
  if (split.cases && split.cases->is_tiled) {
    return fmt::format("\n{}: {} with {} of {}\n", split.name, count_of(split.samples, "case"),
                       count_of(split.shape.back(), "channel"), name_of(split.dtype));
  }
  return fmt::format("\n{}: {} of {} {}\n", split.name, count_of(split.samples, "sample"),
                     format_shape(split.shape), name_of(split.dtype));
}

std::string format_split(const SplitDescription& split, const std::vector<std::string>& classes) {
  if (split.tokens) {
    return fmt::format("\n{}: {}\n{}{}{}", split.name, count_of(*split.tokens, "token"),
                       format_line("records", split.records.get("count")),
                       format_line("in responses", split.records.get("response_tokens")),
                       format_line("longest record", split.records.get("longest")));
  }
  std::string text = format_heading(split);
  if (split.cases) {
    for (const auto& [name, line] : description_lines(*split.cases, classes)) {
      text += format_line(name, line);
    }
  } else if (!split.arrays.empty()) {
    text += format_line("arrays", describe_fields(split.arrays));
  } else if (split.class_counts || !split.targets) {
    text += format_line("labels", format_counts(split.class_counts.value_or(Shape()), classes));
  }
  if (split.targets) text += format_targets(*split.targets);
  if (split.invalid_labels > 0) text += format_line("invalid labels", split.invalid_labels);
  if (!split.extras.empty()) text += format_line("also holds", Tree::list_of(split.extras));
  if (split.files > 1) text += format_line("files", split.files);
  if (split.chunk_rows > 1) text += format_line("rows in a chunk", split.chunk_rows);
  return text + format_line("mean", split.mean) + format_line("std", split.std);
}

}  // namespace

bool is_checkpoint_file(const Path& path) {
  if (list_files(path) != std::vector{path}) return false;
  return h5::File::open(path).text_attribute("kind") == "checkpoint";
}

DatasetDescription describe_dataset(const DatasetLocation& location) {
  const h5::File file = open_dataset_file(list_files(location.file).front());
  std::vector<SplitDescription> splits;
  for (const std::string& name : splits_of(location)) {
    DatasetLocation split = location;
    split.split = name;
    splits.push_back(describe_split(file, split));
  }
  DatasetDescription dataset{
      .file = location.file,
      .format_version = file.attribute("format_version"),
      .content_hash = file.is_sealed() ? file.attribute(content_hash_attribute) : Tree(),
      .preprocessing = preprocessing_of(file),
      .classes = class_names(file),
      .splits = std::move(splits)};
  add_vocabulary(file, dataset);
  return dataset;
}

Tree to_tree(const DatasetDescription& dataset) {
  Tree splits = Tree::table();
  for (const SplitDescription& split : dataset.splits) splits.set(split.name, split_tree(split));
  return Tree::table({{"file", dataset.file.string()},
                      {"kind", "dataset"},
                      {"format_version", dataset.format_version},
                      {"content_hash", dataset.content_hash},
                      {"preprocessing", dataset.preprocessing},
                      {"classes", Tree::list_of(dataset.classes)},
                      {"vocabulary", dataset.vocabulary},
                      {"tokenizer", dataset.tokenizer},
                      {"splits", splits}});
}

std::string format_description(const DatasetDescription& dataset) {
  std::string text = fmt::format("{}: dataset\n", dataset.file);
  text += format_line("format version", dataset.format_version);
  text += format_line("content hash", dataset.content_hash);
  text += format_preprocessing(dataset.preprocessing);
  const bool names_targets = std::ranges::any_of(dataset.splits, has_values_to_predict);
  if (dataset.vocabulary.is(Tree::Kind::null) && dataset.splits[0].arrays.empty()) {
    text +=
        format_line(names_targets ? "target names" : "classes", format_classes(dataset.classes));
  }
  text += format_line("vocabulary", dataset.vocabulary);
  text += format_line("tokenizer", dataset.tokenizer);
  for (const SplitDescription& split : dataset.splits) text += format_split(split, dataset.classes);
  return text;
}

std::vector<int32_t> read_labels(const DatasetLocation& location) {
  std::vector<int32_t> labels;
  if (is_stored_as_cases(location)) return labels;
  for (const DatasetLocation& shard : find_shards({location})) {
    Split split(shard);
    if (split.info().has_labels)
      visit_labels(split, [&](int32_t label) { labels.push_back(label); });
  }
  return labels;
}

std::vector<std::string> read_names(const DatasetLocation& location) {
  std::vector<std::string> names;
  for (const DatasetLocation& shard : find_shards({location})) {
    const h5::File file = open_dataset_file(shard.file);
    const h5::Group split = group_of_images(file, find_images_or_tiles(file, shard));
    if (!split.has_array("names")) return {};
    const int64_t rows = find_image_tiles(file, shard).empty()
                             ? Split(shard).info().rows
                             : std::ssize(CaseShard::open(shard, 1)->cases);
    const std::vector<std::string> own = names_in(split, rows);
    if (own.empty()) return {};
    append(names, own);
  }
  return names;
}

Tree read_preprocessing(const Path& file) {
  return preprocessing_record(open_dataset_file(list_files(file).front()));
}

bool has_other_labels(const DatasetLocation& location) {
  DatasetLocation shard = find_shards({location}).front();
  shard.content = {.kind = RowContent::Kind::nothing};
  const h5::File file = open_dataset_file(shard.file);
  const std::string usual = Path(find_images_or_tiles(file, shard)).parent_path() / "labels";
  if (!file.has_array(usual)) return false;
  return shard.labels.empty() || file.array(shard.labels).id() != file.array(usual).id();
}

Tree estimate_statistics(Dataset& dataset) {
  constexpr int64_t most_rows = 4096;
  constexpr int64_t most_bytes = 256 << 20;
  const DatasetInfo& info = dataset.info();
  const int64_t count =
      std::min({info.rows, most_rows, ceil_div(most_bytes, info.row_bytes() * info.chunk_rows)});
  PixelStatistics statistics(info.image_shape.back(), info.pixel_type);
  // A row has just one value of each feature, which may rarely differ from 0, so only their bytes
  // limit such rows. Of images, it takes those rows of a chunk that have been decoded anyway.
  const bool has_features = info.image_shape.size() == 1;
  const int64_t rows_per_place =
      has_features
          ? std::min(ceil_div(info.rows, count), ceil_div(most_bytes, count * info.row_bytes()))
          : std::min(info.chunk_rows, most_rows / count);
  const RowRuns runs = [&](int64_t index) {
    if (index >= count) return Range();
    const Range share = share_of({0, info.rows}, count, index);
    const int64_t end = has_features ? share.end : round_up(share.begin + 1, info.chunk_rows);
    return Range{share.begin, std::min({share.end, share.begin + rows_per_place, end})};
  };
  visit_rows(dataset, runs, rows_per_place, info.fields(),
             [&](int64_t, const RowBuffer& rows, int64_t place) {
               statistics.add(std::span(rows.find(field::image, place), info.image_bytes()));
             });
  return Tree::table({{"mean", statistics.means()}, {"std", statistics.deviations()}});
}

bool holds_zeros_and_ones(Dataset& dataset) {
  constexpr int64_t most_rows = 256;
  const DatasetInfo& info = dataset.info();
  if (info.has_only_arrays()) return false;
  if (info.files.empty() || (info.pixel_type != DType::u8 && info.pixel_type != DType::u16))
    return false;
  const int64_t count = std::min(info.rows, most_rows);
  const int64_t value_bytes = size_of(info.pixel_type);
  RowBuffer row(info.fields(), 1);
  bool has_both = false;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = share_of({0, info.rows}, count, i).begin;
    dataset.read({index, index + 1}, row, 0);
    const std::byte* pixels = row.find(field::image);
    int64_t ones = 0;
    const int64_t bytes = info.image_bytes();
    for (int64_t at = 0; at < bytes; at += value_bytes) {
      uint16_t value = 0;
      std::memcpy(&value, pixels + at, value_bytes);
      if (value > 1) return false;
      ones += value;
    }
    has_both = has_both || (ones > 0 && ones * value_bytes < bytes);
  }
  return has_both;
}

std::vector<std::string> splits_of(const DatasetLocation& location) {
  if (!location.split.empty()) return {location.split};
  const h5::File file = open_dataset_file(list_files(location.file).front());
  if (location.inputs.empty() || !fuel_splits(file).empty()) return split_names(file, location);
  return {split_named_in(location.inputs)};
}

std::vector<std::string> stray_images_of(const DatasetLocation& location) {
  if (!location.inputs.empty()) return {};
  return images_outside_splits(open_dataset_file(list_files(location.file).front()));
}

}  // namespace convoy
