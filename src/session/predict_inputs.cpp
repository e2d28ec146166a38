#include "predict_inputs.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/log.h"
#include "convoy/base/record.h"
#include "convoy/base/samples.h"
#include "convoy/convert/image_files.h"
#include "convoy/convert/number_files.h"
#include "convoy/data/case_survey.h"
#include "convoy/data/describe.h"
#include "convoy/data/windows.h"
#include "convoy/io/image/pictures.h"
#include "convoy/io/text/utf8.h"
#include "convoy/model/windows.h"
#include "convoy/session/session.h"
#include "convoy/session/sources.h"
#include "file_cases.h"

namespace convoy {
namespace {

bool names_dataset(const std::string& operand) {
  if (operand.starts_with('{')) return true;
  std::error_code absent;
  const Path file =
      std::filesystem::exists(operand, absent) ? operand : operand.substr(0, operand.rfind(':'));
  if (std::filesystem::is_directory(file, absent)) return false;
  const std::string ending = lowercase(file.extension().string());
  return ending == ".h5" || ending == ".hdf5" || ending == ".mat" ||
         (std::filesystem::is_regular_file(file, absent) && starts_like_hdf5(file));
}

/// The size of which the job's evaluations take the middle. Empty if they take all.
Shape size_before_crop(JobSpec job) {
  Section augment = job.section("data").section("augment");
  if (augment.has("crop")) return augment.integers("crop", positive_count);
  if (!augment.table().get("resized_crop").has("size")) return {};
  Section crop = augment.section("resized_crop");
  const double fraction = crop.real("eval_fraction", {1e-3, 1}, 1);
  Shape size = crop.integers("size", positive_count);
  for (int64_t& extent : size) extent = std::llround(static_cast<double>(extent) / fraction);
  return size;
}

/// For weights from another tool, and a job whose data is not here.
ModelInputs inputs_by_size(Shape size, TrainedModel& model) {
  const JobSpec& job = model.job();
  const NetworkSpec& network = job.networks[0];
  const Shape exported = network.module ? sample_shape_of(*network.module) : Shape();
  if (size.empty()) size = size_before_crop(job);
  if (size.empty() && exported.size() > 2) size.assign(exported.begin(), exported.end() - 1);
  if (size.empty()) {
    throw InputError(
        "{} does not say what images it takes, and the job's training data is not at hand; give "
        "their size with --size",
        model.weights().path());
  }
  if (size.size() > 3 || std::ranges::min(size) < 1 || std::ranges::max(size) > 10'000) {
    throw InputError(
        "images cannot be brought to {}; give --size as N, HxW or DxHxW, from 1 to 10000",
        format_shape(size));
  }
  const auto& shapes = model.weights().shapes();
  const auto filter =
      network.module ? shapes.end() : shapes.find(network.layers[0].name + ".weight");
  size_t axes = 2;
  int64_t channels = std::ssize(job.data.mean);
  if (filter != shapes.end() && filter->second.size() > 3) {
    axes = filter->second.size() - 2;
    channels = filter->second[1];
  } else if (exported.size() > 2) {
    axes = exported.size() - 1;
    channels = exported.back();
  }
  if (size.size() == 1) size.resize(axes, size[0]);
  ModelInputs inputs{{.image_shape = size}, Tree::table({{"size", Tree::list_of(size)}})};
  inputs.like.image_shape.push_back(channels);
  if (channels == 1) inputs.preprocessing.set("channels", 1);
  log_info("the weights record no preprocessing; images are brought to {}",
           format_shape(inputs.like.image_shape));
  return inputs;
}

ModelInputs inputs_for_files(TrainedModel& model, const Shape& size) {
  if (model.inputs()) return model.inputs().value();
  const SourceSpec& train = model.job().data.train;
  if (!size.empty() || !(train.parts.empty() || std::filesystem::exists(train.parts[0].file))) {
    return inputs_by_size(size, model);
  }
  const std::unique_ptr<Dataset> data = open_training_data(model.job());
  log_info("the weights record no preprocessing; images are brought to those of {}",
           data->info().name);
  return inputs_of(train, *data);
}

/// Masks and targets are what is to be predicted. Beside the image, a model reads only captions.
ModelInputs without_targets(ModelInputs inputs, const TaskSpec& task) {
  inputs.like.extra = {};
  if (task.content.kind == RowContent::Kind::captions) {
    inputs.like.extra = {field::captions, {task.content.words}, DType::i32};
  }
  return inputs;
}

/// For a model of float32. The training data tells, or where that is gone the job's normalisation.
bool was_trained_on_unit_range(const JobSpec& job) {
  const auto is_within = [](const std::vector<double>& values, double most) {
    return std::ranges::all_of(values, [&](double value) { return value >= 0 && value <= most; });
  };
  try {
    const std::unique_ptr<Dataset> data = open_training_data(job);
    // Patches have been through the job's window or z-score, so only their cases can tell.
    const Tree found =
        data->cases() != nullptr ? pooled_statistics(*data->cases()) : estimate_statistics(*data);
    const auto values_of = [&](const char* key) {
      return from_tree<std::vector<double>>(found.at(key));
    };
    // Values from 0 to 1 deviate by at most 0.5. The rest is room for a few outside.
    return is_within(values_of("mean"), 1) && is_within(values_of("std"), 0.6);
  } catch (const InputError&) {
    if (!is_within(job.data.mean, 1) || !is_within(job.data.std, 1)) return false;
  }
  log_warning(
      "the model was trained on float32 values, and its training data is not at hand to tell their"
      " range. 8-bit and 16-bit pictures are scaled to run from 0 to 1; if the training values had"
      " another range, give .npy or float TIFF files in that range");
  return true;
}

/// The `job` must outlive the result.
PredictInputs open_files_to_predict(std::span<const std::string> operands, const JobSpec& job,
                                    const ModelInputs& inputs, bool skip_bad, int threads) {
  PredictInputs result{inputs};
  std::vector<Path> files;
  for (const Path operand : operands) {
    require_input(operand);
    const bool is_folder = std::filesystem::is_directory(operand);
    for (const Path& name : is_folder ? list_pictures(operand) : std::vector{operand.filename()}) {
      files.push_back(is_folder ? operand / name : operand);
      result.names.recorded.push_back(as_utf8(files.back().string()));
      result.names.relative.push_back(name);
    }
  }
  result.names.count = std::ssize(files);
  if (!inputs.like.extra.shape.empty())
    log_warning(
        "this model was trained with captions, but image files have no captions, so it predicts "
        "without them");
  result.rows =
      open_image_files(std::move(files),
                       {inputs.like, inputs.preprocessing, threads, skip_bad,
                        inputs.legacy_decoding, [&job] { return was_trained_on_unit_range(job); }});
  return result;
}

/// The `job` must outlive the result.
PredictInputs open_array_to_predict(const PredictOptions& options, const JobSpec& job,
                                    const ModelInputs& inputs, int threads) {
  std::unique_ptr<Dataset> rows = open_image_files(
      {options.inputs[0]},
      {inputs.like, inputs.preprocessing, threads, options.skip_bad, inputs.legacy_decoding,
       [&job] { return was_trained_on_unit_range(job); }, options.layout});
  const int64_t count = rows->info().rows;
  return {inputs, std::move(rows), {count}};
}

PredictInputs open_numbers_to_predict(const PredictOptions& options, const ModelInputs& inputs) {
  NumberFiles files = open_number_files(
      {options.inputs.begin(), options.inputs.end()},
      {inputs.like, inputs.preprocessing, options.encoding, options.skip_bad, options.layout});
  return {inputs,
          std::move(files.rows),
          {.count = std::ssize(files.names), .recorded = std::move(files.names)}};
}

/// For a model of masks or fields. The `job` must outlive the result.
PredictInputs open_cases_to_predict(const PredictOptions& options, const JobSpec& job,
                                    const ModelInputs& inputs, const Shape& window,
                                    Session& session) {
  PredictInputs result{inputs};
  const std::vector<Path> operands(options.inputs.begin(), options.inputs.end());
  result.case_files = options.layout.empty() ? find_case_files(operands, inputs.preprocessing)
                                             : cases_in_array(operands[0], options.layout);
  for (const CaseFiles& source : result.case_files) {
    if (source.array) continue;  // Its rows go by their numbers.
    result.names.recorded.push_back(as_utf8(source.files[0].string()));
    result.names.relative.push_back(source.name);
  }
  result.names.count = std::ssize(result.case_files);
  FileWindows windows =
      open_file_windows(result.case_files,
                        {inputs, window_spec(job, window), session.threads, options.skip_bad,
                         [&job] { return was_trained_on_unit_range(job); }},
                        *session.ranks);
  result.rows = std::move(windows.rows);
  result.case_inputs = std::move(windows.inputs);
  return result;
}

PredictInputs open_files_or_cases(const PredictOptions& options, TrainedModel& model,
                                  Session& session) {
  const JobSpec& job = model.job();
  const ModelInputs inputs = inputs_for_files(model, options.size);
  const Shape window = window_extents(job, inputs.shape(job));
  if (is_features_or_signal(inputs.like.image_shape)) {
    if (window.empty()) return open_numbers_to_predict(options, without_targets(inputs, job.task));
    throw InputError(
        "this model covers each signal with windows of {}, which it cuts only from a dataset; "
        "convert {} to HDF5, and predict that",
        format_shape(window), options.inputs[0]);
  }
  if (!window.empty()) return open_cases_to_predict(options, job, inputs, window, session);
  if (!options.layout.empty())
    return open_array_to_predict(options, job, without_targets(inputs, job.task), session.threads);
  return open_files_to_predict(options.inputs, job, without_targets(inputs, job.task),
                               options.skip_bad, session.threads);
}

PredictInputs open_dataset_to_predict(TrainedModel& model) {
  const JobSpec& job = model.job();
  const SourceSpec& source = job.data.test.value();
  if (source.parts.empty())
    throw InputError("synthetic data is random noise, so there is nothing to predict; name a file");
  require_chosen_splits(source);
  std::unique_ptr<Dataset> rows = open_to_predict(
      job, source, model.inputs() ? model.inputs().value().like.extra.shape : Shape());
  ModelInputs own = inputs_of(source, *rows);
  own.like.classes.clear();  // Nothing says that they are the model's.
  const ModelInputs inputs = model.inputs().value_or(own);
  inputs.require_images_in(own);
  const WindowLayout* windows = rows->windows();
  const int64_t count = windows != nullptr ? windows->cases().count() : rows->info().rows;
  return {windows != nullptr ? inputs : without_targets(inputs, job.task),
          std::move(rows),
          {count, names_of_rows(source, count)}};
}

}  // namespace

std::vector<Override> dataset_override(std::span<const std::string> operands) {
  if (std::ranges::none_of(operands, names_dataset)) return {};
  std::vector<std::string> items;
  for (const std::string& operand : operands) {
    if (!names_dataset(operand)) {
      throw InputError(
          "{} is not a dataset, but other inputs are; predict datasets and image files one kind at "
          "a time",
          operand);
    }
    items.push_back(operand.starts_with('{') ? operand : to_json(operand));
  }
  // As with a flag, paths are then relative to the current folder.
  return {{"data.test", fmt::format("[{}]", join(items)), "-- " + operands[0]}};
}

PredictInputs open_predict_inputs(const PredictOptions& options, TrainedModel& model,
                                  Session& session) {
  const bool is_dataset = names_dataset(options.inputs.at(0));
  if (!options.size.empty() && (is_dataset || model.inputs())) {
    throw InputError("--size is for image files and weights that record no size; drop it");
  }
  const bool is_one_array =
      options.inputs.size() == 1 && lowercase(options.inputs[0]).ends_with(".npy");
  if (!options.layout.empty() && !is_one_array) {
    throw InputError("--layout is for a single .npy file that holds all the samples; drop it");
  }
  PredictInputs inputs =
      is_dataset ? open_dataset_to_predict(model) : open_files_or_cases(options, model, session);
  if (!options.classes.empty()) {
    inputs.model.like.classes = read_class_names(options.classes, options.encoding);
  }
  return inputs;
}

}  // namespace convoy
