#include "convoy/session/sources.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/error_context.h"
#include "convoy/base/log.h"
#include "convoy/base/samples.h"
#include "convoy/data/describe.h"
#include "convoy/data/features.h"
#include "convoy/data/foreign/names.h"
#include "convoy/data/patches.h"
#include "convoy/data/text.h"
#include "convoy/data/windows.h"
#include "convoy/model/windows.h"
#include "convoy/session/model_inputs.h"

namespace convoy {
namespace {

void refuse_unread_keys(const PartSpec& part, const TaskSpec& task, RowContent::Kind kind) {
  using Kind = RowContent::Kind;
  const auto refuse = [&](const char* key) {
    throw InputError("'{}' has no meaning in this {} task; remove it", key, task.type);
  };
  if (!part.labels.empty() && kind == Kind::nothing) refuse("labels");
  if (part.first_label != 0 && kind != Kind::label && kind != Kind::mask) refuse("first_label");
  if (!part.layout.empty() && task.reads_text()) refuse("layout");
}

void refuse_tiles(const DatasetLocation& part) {
  if (!is_stored_as_cases(part)) return;
  throw InputError(
      "{} holds cases at their own sizes, of which a network sees patches; add patch = {{ size = "
      "... }} under [data], or let `convoy new unet --data {}` write the job",
      part.file, part.file);
}

std::unique_ptr<Dataset> open_patches(const JobSpec& job, const SourceSpec& source,
                                      const RowContent& content, const Path& copies) {
  return training_patches(open_cases_of(job, source, content, copies), job.data.patch.value(),
                          job.train.seed, job.data.shuffle);
}

/// Where the training data needs a layout to be read as signals, other arrays get it too.
std::vector<DatasetLocation> locations_in(const JobSpec& job, const SourceSpec& source,
                                          const RowContent& content) {
  std::vector<DatasetLocation> parts = locations_of(source, content);
  const std::string layout = job.data.train.parts.empty() ? "" : job.data.train.parts[0].layout;
  if (!contains(layout, "w") || contains(layout, "h")) return parts;
  for (DatasetLocation& part : parts) {
    if (find_signal_layout(part, false).size() == layout.size()) part.layout = layout;
  }
  return parts;
}

std::unique_ptr<Dataset> open_rows(const JobSpec& job, const SourceSpec& source, bool is_held_out,
                                   const Path& copies) {
  const RowContent& content = job.task.content;
  if (job.data.patch) return open_patches(job, source, content, copies);
  const bool is_text = job.task.reads_text();
  const int64_t streams = is_text && (is_held_out || job.task.carry_state) ? job.train.batch : 1;
  if (source.parts.empty()) {
    const int64_t rows = is_held_out ? round_up(source.samples, streams) : source.samples;
    if (!is_text && is_features_or_signal(source.synthetic)) {
      return synthetic_numbers(source.synthetic, rows, source.classes, content);
    }
    return synthetic_dataset(source.synthetic, rows, source.classes, content);
  }
  for (const PartSpec& part : source.parts) refuse_unread_keys(part, job.task, content.kind);
  const std::vector<DatasetLocation> parts = locations_in(job, source, content);
  if (is_text) {
    return open_text(parts, {job.task.sequence_length, streams, is_held_out}, copies);
  }
  if (job.task.length_of_text > 0 && holds_text(parts[0])) {
    return open_text(parts, {job.task.length_of_text}, copies);
  }
  if (content.kind == RowContent::Kind::mask) std::ranges::for_each(parts, refuse_tiles);
  auto dataset = open_datasets(parts, copies);
  const DatasetInfo& info = dataset->info();
  if (info.has_labels || info.has_only_arrays() || content.kind != RowContent::Kind::label) {
    return dataset;
  }
  throw InputError(
      "{} has no labels to {}; convert a folder with one subfolder per class, or name the file's "
      "array as `labels`",
      dataset->info().name, job.task.predicts_classes() ? "classify by" : "condition on");
}

/// `rows` were opened from `source` with that `content`, as for training. They stay as they are if
/// `window` is empty.
std::unique_ptr<Dataset> in_windows(std::unique_ptr<Dataset> rows, const Shape& window,
                                    const JobSpec& job, const SourceSpec& source,
                                    const RowContent& content, const Path& copies) {
  if (window.empty()) return rows;
  const PatchSpec spec = window_spec(job, window);
  if (rows->cases() != nullptr) return cover_with_windows(std::move(rows), nullptr, spec);
  if (std::equal(window.begin(), window.end(), rows->info().image_shape.begin())) {
    std::vector<std::string> names = names_of_rows(source, rows->info().rows);
    return rows_as_windows(std::move(rows), std::move(names));
  }
  return cover_with_windows(std::move(rows), open_cases_of(job, source, content, copies), spec);
}

std::unique_ptr<Dataset> open_to_score(const JobSpec& job, const SourceSpec& source,
                                       const Path& copies) {
  auto rows = open_rows(job, source, true, copies);
  const DatasetInfo& info = rows->info();
  const Shape window =
      window_extents(job, {.image = info.image_shape, .extra = {info.extra.shape}});
  return in_windows(std::move(rows), window, job, source, job.task.content, copies);
}

/// A job for bytes of 0 and 1 may multiply them by 255, with a `std` of 1/255 and no `mean`.
void refuse_std_for_bytes(const DataSpec& data, const Dataset& train) {
  const auto is_zero = [](double mean) { return mean == 0; };
  const auto undoes_scaling = [](double each) { return std::abs(each * UINT8_MAX - 1) < 0.01; };
  if (!std::ranges::all_of(data.mean, is_zero) || !std::ranges::any_of(data.std, undoes_scaling) ||
      !inputs_of(data.train, train).preprocessing.has("window")) {
    return;
  }
  throw InputError(
      "{} holds float32 from 0 to 1, which training does not divide by 255, so data.std = {} would "
      "make its values 255 times too large; remove data.std",
      train.info().name, data.std[0]);
}

}  // namespace

void require_alike(const DatasetInfo& train, const DatasetInfo& other) {
  if (other.arrays != train.arrays) {
    const auto list = [](const Fields& arrays) {
      return arrays.empty() ? "no named arrays" : describe_fields(arrays);
    };
    throw InputError("{} holds {}, but {} holds {}; store them alike", other.name,
                     list(other.arrays), train.name, list(train.arrays));
  }
  if (other.image_shape != train.image_shape && train.pixel_type == DType::f32 &&
      is_features_or_signal(train.image_shape)) {
    throw InputError("{} holds {}, but {} holds {}; convert them together, as splits", other.name,
                     describe_samples(other.image_shape), train.name,
                     describe_samples(train.image_shape));
  }
  if (other.image_shape != train.image_shape || other.pixel_type != train.pixel_type) {
    throw InputError(
        "{} holds {} {}, but {} holds {} {}; convert both with the same --size and --channels",
        other.name, format_shape(other.image_shape), name_of(other.pixel_type), train.name,
        format_shape(train.image_shape), name_of(train.pixel_type));
  }
  if (other.extra.shape != train.extra.shape && train.pixel_type == DType::i32) {
    throw InputError("of {} and {}, only one holds prompts with responses; give data of one kind",
                     other.name, train.name);
  }
  if (other.extra.shape != train.extra.shape) {
    throw InputError("{} has targets of {}, but {} of {}; make them alike", other.name,
                     format_shape(other.extra.shape), train.name, format_shape(train.extra.shape));
  }
  const bool both_name_classes =
      train.has_labels && !train.classes.empty() && !other.classes.empty();
  if (both_name_classes && train.classes != other.classes) {
    throw InputError(
        "{} names other classes than {}, so their labels do not match; convert them together, as "
        "splits",
        other.name, train.name);
  }
  const bool both_name_tokens = !train.vocabulary_hash.empty() && !other.vocabulary_hash.empty();
  if (both_name_tokens && train.vocabulary_hash != other.vocabulary_hash) {
    throw InputError(
        "{} has another vocabulary than {}, so their tokens do not match; convert them together, "
        "as splits, or with the same --tokenizer",
        other.name, train.name);
  }
}

bool is_written(Dataset& dataset) {
  try {
    dataset.require_written();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void require_full_range(const JobSpec& job, Dataset& train) {
  refuse_std_for_bytes(job.data, train);
  if (train.cases() != nullptr) {
    // A large file without summaries is checked once training has read it, off the login node.
    constexpr int64_t most_read_bytes = 256 << 20;
    const DatasetInfo& cases = train.info();
    if (cases.stored_hash || cases.bytes() <= most_read_bytes)
      require_usable_scales(job.data, train);
    return;
  }
  // A tiny `std` restores the scale of the inputs, but not of pixels that are targets too.
  const bool is_rescaled =
      std::ranges::all_of(job.data.std, [](double each) { return each < 0.01; });
  if ((!job.task.makes_images && is_rescaled && !job.data.std.empty()) ||
      !holds_zeros_and_ones(train))
    return;
  const DatasetInfo& info = train.info();
  throw InputError(
      "{} holds only the values 0 and 1 as {}, which training would scale to almost 0, as it does "
      "a black picture; store them as float32, or run: convoy convert {} -o NEW.h5",
      info.name, name_of(info.pixel_type), info.files[0]);
}

DatasetLocation location_of(const PartSpec& part, const RowContent& content) {
  return {part.file, part.split, part.inputs, part.labels, part.layout, part.first_label, content};
}

std::vector<DatasetLocation> locations_of(const SourceSpec& source, const RowContent& content) {
  return transformed(source.parts,
                     [&](const PartSpec& part) { return location_of(part, content); });
}

void require_chosen_splits(const SourceSpec& source, const RowContent& content) {
  for (const PartSpec& part : source.parts) {
    const std::vector<std::string> splits = splits_of(location_of(part, content));
    if (splits.size() == 1) continue;
    const bool is_training = role_of_split(splits[0]) == SplitRole::training;
    throw InputError("{} has the splits {}; name one, as in {}:{}", part.file, join(splits),
                     part.file.filename(), splits[is_training ? 1 : 0]);
  }
}

std::unique_ptr<StoredCases> open_cases_of(const JobSpec& job, const SourceSpec& source,
                                           const RowContent& content, const Path& copies) {
  if (source.parts.empty()) {
    return synthetic_cases(source.synthetic, source.samples, source.classes, content);
  }
  for (const PartSpec& part : source.parts) {
    refuse_unread_keys(part, job.task, job.task.content.kind);
  }
  return open_cases(locations_of(source, content), copies);
}

std::vector<std::string> names_of_rows(const SourceSpec& source, int64_t rows) {
  std::vector<std::string> names;
  for (const DatasetLocation& part : locations_of(source, {.kind = RowContent::Kind::nothing})) {
    std::ranges::move(read_names(part), std::back_inserter(names));
  }
  if (std::ssize(names) != rows) names.clear();
  return names;
}

PatchSpec window_spec(const JobSpec& job, const Shape& window) {
  PatchSpec spec = job.data.patch.value_or(PatchSpec());
  spec.size = window;
  return spec;
}

std::unique_ptr<Dataset> open_to_evaluate(const JobSpec& job, const SourceSpec& source) {
  return with_context(source.origin, [&] { return open_to_score(job, source, {}); });
}

void warn_of_fixed_patches(const JobSpec& job, const Dataset& held_out) {
  if (!job.data.patch || held_out.windows() != nullptr) return;
  log_warning("the scores of {} are for one fixed patch of each case, and not for whole cases",
              held_out.info().name);
}

std::unique_ptr<Dataset> open_to_predict(const JobSpec& job, const SourceSpec& source,
                                         const Shape& targets) {
  RowContent content = job.task.content;
  if (content.kind != RowContent::Kind::captions) content = {.kind = RowContent::Kind::nothing};
  auto rows = job.data.patch ? open_patches(job, source, content, {})
                             : open_datasets(locations_in(job, source, content));
  const Shape window = window_extents(job, {.image = rows->info().image_shape, .extra = {targets}});
  return in_windows(std::move(rows), window, job, source, content, {});
}

std::unique_ptr<Dataset> open_training_data(const JobSpec& job, const Path& copies) {
  return with_context(job.data.train.origin,
                      [&] { return open_rows(job, job.data.train, false, copies); });
}

std::unique_ptr<Dataset> open_held_out(const JobSpec& job, const SourceSpec& source,
                                       const DatasetInfo& train, const Path& copies) {
  return with_context(source.origin, [&] {
    auto dataset = open_to_score(job, source, copies);
    require_alike(train, without_windows(*dataset).info());
    return dataset;
  });
}

}  // namespace convoy
