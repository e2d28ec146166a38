#include "convoy/session/model_inputs.h"

#include <algorithm>

#include "convoy/base/input_limits.h"
#include "convoy/base/samples.h"
#include "convoy/convert/image_files.h"
#include "convoy/data/describe.h"
#include "convoy/data/preprocessing.h"
#include "convoy/data/windows.h"
#include "convoy/session/sources.h"

namespace convoy {
namespace {

Shape recorded_shape(const Tree& list) {
  Shape shape = transformed(list.items(), &Tree::integer);
  if (std::ranges::all_of(shape, [](int64_t extent) { return extent > 0; })) return shape;
  throw InputError("found the shape {}", format_shape(shape));
}

DType recorded_type(const Tree& name) {
  for (const DType type : {DType::u8, DType::u16, DType::i32, DType::f32}) {
    if (name.text() == name_of(type)) return type;
  }
  throw InputError("found the type '{}'", name.text());
}

Fields recorded_arrays(const Tree& table) {
  return transformed(table.keys(), [&](const std::string& name) {
    const Tree& array = table.at(name);
    return Field{name, recorded_shape(array.at("shape")), recorded_type(array.at("dtype"))};
  });
}

bool has_masks_or_targets(const DatasetInfo& data) {
  return !data.extra.shape.empty() && data.extra.dtype != DType::i32;
}

/// Names that are not one for each target belong to something else.
void drop_miscounted_names(DatasetInfo& data) {
  const bool has_targets = !data.extra.shape.empty() && data.extra.dtype == DType::f32;
  if (!has_targets) return;
  const bool lacks_channel_axis = data.extra.shape.size() + 1 == data.image_shape.size();
  const int64_t names = std::ssize(data.classes);
  if (names != data.extra.shape.back() && !(names == 1 && lacks_channel_axis)) data.classes = {};
}

void require_same_numbers(const ModelInputs& model, const ModelInputs& data) {
  const DatasetInfo& found = data.like;
  const std::string difference =
      found.image_shape != model.like.image_shape
          ? fmt::format("{} holds {}, but the model takes {}", found.name,
                        describe_samples(found.image_shape),
                        describe_samples(model.like.image_shape))
          : preprocessing_difference({found.name, data.preprocessing},
                                     {model.like.name, model.preprocessing});
  if (difference.empty()) return;
  throw InputError(
      "{}; convert it together with the training data, as another --split, or check its layout",
      difference);
}

}  // namespace

std::string ModelInputs::to_text() const {
  Tree record = Tree::table({{"shape", Tree::list_of(like.image_shape)},
                             {"dtype", name_of(like.pixel_type)},
                             {"classes", Tree()},
                             {"extra_shape", Tree::list_of(like.extra.shape)},
                             {"extra_dtype", name_of(like.extra.dtype)},
                             {"vocabulary", like.vocabulary},
                             {"vocabulary_hash", like.vocabulary_hash},
                             {"preprocessing", preprocessing},
                             {"legacy_decoding", legacy_decoding}});
  record.set("classes", Tree::list_of(like.classes));  // The list above would copy them.
  if (case_type) record.set("case_dtype", name_of(*case_type));
  if (!like.arrays.empty()) record.set("arrays", to_tree(like.arrays));
  return to_json(record);
}

ModelInputs ModelInputs::from_text(const std::string& text, const Path& source) {
  try {
    const Tree record = parse_json(text, "its JSON", input_limit::json_values);
    ModelInputs inputs{{.name = "the training data",
                        .image_shape = recorded_shape(record.at("shape")),
                        .pixel_type = recorded_type(record.at("dtype")),
                        .extra = {.shape = recorded_shape(record.at("extra_shape")),
                                  .dtype = recorded_type(record.at("extra_dtype"))},
                        .vocabulary = record.at("vocabulary").integer(),
                        .vocabulary_hash = record.at("vocabulary_hash").text()},
                       record.get("preprocessing"),
                       !record.has("legacy_decoding") || record.at("legacy_decoding").boolean()};
    inputs.like.classes = transformed(record.at("classes").items(), &Tree::text);
    if (record.has("case_dtype")) inputs.case_type = recorded_type(record.at("case_dtype"));
    inputs.like.arrays = recorded_arrays(record.get("arrays"));
    if (inputs.like.has_only_arrays()) return inputs;
    drop_miscounted_names(inputs.like);
    const size_t axes = inputs.like.image_shape.size();
    const size_t fewest_axes = inputs.like.pixel_type == DType::f32 ? 1 : 3;
    if (inputs.like.pixel_type == DType::i32 ? axes != 1 : axes < fewest_axes || axes > 4) {
      throw InputError("found {} axes", axes);
    }
    return inputs;
  } catch (const InputError& error) {
    throw InputError("{}: the record of its inputs is damaged ({}); export it again", source,
                     error.what());
  }
}

void ModelInputs::require_images_in(const ModelInputs& data) const {
  const DatasetInfo& found = data.like;
  if (like.pixel_type == DType::i32) return;  // text
  if (like.has_only_arrays() || found.has_only_arrays()) return require_alike(like, found);
  if (is_features_or_signal(like.image_shape) || is_features_or_signal(found.image_shape)) {
    return require_same_numbers(*this, data);
  }
  const bool was_stretched =
      found.pixel_type == DType::f32 && like.pixel_type != DType::f32 &&
      to_json(data.preprocessing.get("window")) == to_json(Tree::list_of(std::vector{0.0, 1.0}));
  if (was_stretched && found.image_shape == like.image_shape) {
    throw InputError(
        "{} holds float32, which is how convert stores images of only zeros and ones, but the "
        "model takes {}; give it an HDF5 file with the images as {}, which needs no converting",
        found.name, name_of(like.pixel_type), name_of(like.pixel_type));
  }
  const bool is_unlike =
      found.image_shape != like.image_shape || found.pixel_type != like.pixel_type;
  if (is_unlike && case_type) {
    throw InputError(
        "{} gives patches of {} {}, but the model takes {} {}; give cases with the training data's "
        "channels and type, and keep the job's patch.size, z_score and window",
        found.name, format_shape(found.image_shape), name_of(found.pixel_type),
        format_shape(like.image_shape), name_of(like.pixel_type));
  }
  if (is_unlike) {
    throw InputError("{} holds {} {}, but the model takes {} {}; convert it with {}", found.name,
                     format_shape(found.image_shape), name_of(found.pixel_type),
                     format_shape(like.image_shape), name_of(like.pixel_type),
                     conversion_flags(like, preprocessing));
  }
  const std::string difference =
      preprocessing_difference({found.name, data.preprocessing}, {like.name, preprocessing});
  if (difference.empty()) return;
  // The flags would include the size of a patch, which the cases need not have.
  if (case_type)
    throw InputError("{}; convert its source again, as the training data was", difference);
  throw InputError("{}; convert its source again, as the training data was: {}", difference,
                   conversion_flags(like, preprocessing));
}

void ModelInputs::require_targets_in(const ModelInputs& data) const {
  const std::vector<std::string>& theirs = data.like.classes;
  if (!has_masks_or_targets(like) || like.classes.empty() || theirs.empty()) return;
  const std::string masks =
      mask_difference({data.like.name, data.preprocessing}, {like.name, preprocessing});
  if (!masks.empty()) {
    throw InputError("{}; convert them together, with --split NAME=PATH", masks);
  }
  if (theirs == like.classes) return;
  throw InputError(
      "{} names other classes than {}, or in another order, so their masks or targets do not "
      "match; store both alike",
      data.like.name, like.name);
}

DataShape ModelInputs::shape(const JobSpec& job) const {
  return {.image = like.image_shape,
          .pixels = like.pixel_type,
          .classes = std::max({job.data.train.classes, std::ssize(like.classes), like.vocabulary}),
          .extra = {like.extra.shape, like.extra.dtype},
          .rows = like.rows,
          .is_windowed = preprocessing.has("window") && !preprocessing.has("z_score"),
          .arrays = like.arrays};
}

CaseFormat ModelInputs::case_format() const {
  return {like.image_shape.size() - 1, like.image_shape.back(),
          case_type.value_or(like.pixel_type)};
}

ModelInputs inputs_of(const SourceSpec& source, const Dataset& data) {
  const Dataset& rows = without_windows(data);
  ModelInputs inputs{rows.info()};
  if (rows.cases() != nullptr) inputs.case_type = rows.cases()->format().pixel_type;
  if (source.parts.empty()) return inputs;
  const PartSpec& part = source.parts[0];
  inputs.preprocessing = read_preprocessing(part.file);
  DatasetInfo& like = inputs.like;
  drop_miscounted_names(like);
  const bool may_read_other_array = has_masks_or_targets(like) || !part.labels.empty();
  if (!like.classes.empty() && may_read_other_array && has_other_labels(location_of(part))) {
    like.classes = {};
  }
  return inputs;
}

}  // namespace convoy
