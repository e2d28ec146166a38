// Fitting a new job to a PyTorch module and its data.
#include "convoy/base/log.h"
#include "convoy/base/samples.h"
#include "convoy/data/cases.h"
#include "convoy/data/describe.h"
#include "convoy/data/target_survey.h"
#include "convoy/session/sources.h"
#include "job_draft.h"

namespace convoy {
namespace {

/// The head for a module with a value at each position. It is none for one that can only be meant
/// to give its input back.
Head head_for_map(const SplitDescription& split, const ModuleOutline& module) {
  if (is_among("masks", split.extras)) return Head::mask;
  if (is_among("targets", split.extras)) return Head::values;
  if (module.output.at(0) == module.sample.back()) return Head::none;
  throw InputError(
      "the module gives a map of {}, but the data has neither masks nor maps of targets; convert "
      "it "
      "with --masks, or end the module in one score for each class",
      format_shape(module.output));
}

/// Brings the images to the size that the export has fixed.
void fit_size_to_module(JobDraft& draft, const ModuleOutline& module, const Shape& stored) {
  if (stored.size() != module.sample.size() || stored.size() < 2) return;
  const Shape sides(stored.begin(), stored.end() - 1);
  const Shape wanted(module.sample.begin(), module.sample.end() - 1);
  // A module that takes its channels last is told so when the job is built.
  if (module.allows_sides(sides) || std::ranges::is_permutation(stored, module.sample)) return;
  const std::string reason = fmt::format("The module was exported for {}, and the data has {}.",
                                         format_shape(wanted), format_shape(sides));
  const Head head = head_of_job(draft.job);
  if (sides.size() != 2 || head == Head::none) {
    if (head == Head::values || !std::ranges::equal(sides, wanted, std::greater_equal())) return;
    return draft.choose("data", "augment", Tree::table({{"crop", per_axis_value(wanted)}}), reason);
  }
  if (element_count(wanted) > 2 * element_count(sides)) {
    log_warning(
        "the job enlarges the images from {} to the {} that the module was exported for, which "
        "costs time; export it with an example of the data's size if it can take that",
        format_shape(sides), format_shape(wanted));
  }
  Tree augment = scaling_to(module.sample, stored, head);
  augment.erase("flip");  // Nothing says that a mirror image has the same class.
  draft.choose("data", "augment", augment, reason);
}

/// Small micro-batches of large samples keep the memory low, and give each core some work.
int64_t usual_micro_batch_of(const ModuleOutline& module) {
  constexpr int64_t small_sample = int64_t{64} * 64 * 3;
  if (module.takes_integers && !module.returns_loss) return 4;
  return element_count(module.sample) <= small_sample ? 32 : 8;
}

void warn_of_spare_scores(const ModuleOutline& module, const TemplateData& data) {
  if (module.output.empty() || data.outputs == 0 || module.output[0] <= data.outputs) return;
  log_warning(
      "the module gives {} scores, but {} has {} classes; unless that is meant, give the module a "
      "head of that size, and export it again",
      module.output[0], data.name, data.outputs);
}

/// Whether a module with PyTorch's usual starting weights learns well from such values.
bool is_near_unit_scale(double mean, double deviation) {
  return std::abs(mean) <= 3 && (deviation == 0 || (deviation >= 0.05 && deviation <= 3));
}

}  // namespace

bool keep_scale_of_inputs(JobDraft& draft, const Tree& statistics) {
  const std::vector<Tree>& means = statistics.at("mean").items();
  for (size_t c = 0; c < means.size(); ++c) {
    if (!is_near_unit_scale(means[c].real(), statistics.at("std").items().at(c).real()))
      return false;
  }
  draft.choose("data", "mean", Tree::list_of(std::vector{0.0}),
               "The module gets (x - mean) / std, with integer pixels first scaled to 0..1. For "
               "pretrained weights, put in the figures that they were trained with.");
  draft.job.find("data")->set("std", Tree::list_of(std::vector{1.0}));
  return true;
}

void keep_scale_of_targets(JobDraft& draft, Dataset& train) {
  const DatasetInfo& info = train.info();
  const Shape& shape = info.extra.shape;
  const bool lacks_channels =
      shape.empty() || (shape.size() > 1 && shape.size() + 1 == info.image_shape.size());
  for (const TargetStatistics& target :
       survey_targets(train, lacks_channels ? 1 : shape.back(), SurveyExtent::sample)) {
    if (!is_near_unit_scale(target.mean, target.deviation())) return;
  }
  draft.choose("task", "standardize", false,
               "The targets are near unit scale, so the module learns them in their own units.");
}

Head head_for_module(const ModuleOutline& module, const DatasetLocation& data,
                     const std::string& asked) {
  if (module.returns_loss) {
    if (asked.empty()) return Head::none;
    throw InputError("the module returns its own loss, which decides the task; drop --task");
  }
  DatasetLocation first = data;
  if (first.split.empty()) first.split = splits_of(data).front();
  const SplitDescription split = describe_dataset(first).splits.at(0);
  if (split.tokens.has_value() != module.takes_integers ||
      (module.takes_integers && module.sample.size() != 1)) {
    throw InputError(
        "it holds {}, but the module takes {}; give it data of that kind, or return the loss from "
        "forward(), which may then take any arrays",
        split.tokens ? "text" : describe_samples(split.shape),
        fmt::format("{} of {}", module.takes_integers ? "integers" : "real numbers",
                    module.sample.empty() ? "one value" : format_shape(module.sample)));
  }
  if (module.takes_integers) {
    if (asked.empty()) return Head::none;
    throw InputError("a module that reads text is a language model; drop --task");
  }
  if (!asked.empty()) return asked_head(asked);
  if (module.gives_map()) return head_for_map(split, module);
  const Head head = head_for(split);
  if (head == Head::mask) {
    throw InputError(
        "it has masks, but the module gives one answer for each sample; end the module in a map");
  }
  if (head != Head::none) return head;
  if (module.output == module.sample) return Head::none;
  throw InputError(
      "it has neither labels nor targets; convert it with them, or return the loss from forward()");
}

bool trains_on_patches(const ModuleOutline& module, Head head, const DatasetLocation& data) {
  if (module.returns_loss) return module.sample.size() > 2 && is_stored_as_cases(data);
  return module.gives_map() && module.sample.size() > 2 &&
         (head == Head::mask || head == Head::values);
}

void fit_module_job(JobDraft& draft, const ModuleOutline& module, const TemplateData& data) {
  Tree& keys = *draft.job.find("data");
  if (data.image.size() > 2 && data.image.size() == module.sample.size() &&
      data.image.back() == 1 && module.sample.back() == 3) {
    draft.choose("data", "grey_to_rgb", true, "The module takes three channels.");
  }
  if (keys.has("patch")) return;
  if (data.statistics.has("mean") && !keep_scale_of_inputs(draft, data.statistics)) {
    const Tree normalisation = normalisation_of(data.statistics);
    draft.choose(
        "data", "mean", normalisation.at("mean"),
        "The data is far from unit scale, so the module gets (x - mean) / std. Do the same "
        "in PyTorch. For pretrained weights, put in the figures that they were trained with.");
    keys.set("std", normalisation.at("std"));
  }
  if (module.returns_loss && data.image.size() > 2 && data.pixels != DType::f32) {
    draft.choose(
        "data", "mean", 0,
        "The module gets (x - mean) / std, of pixels from 0 to 1. For the range from -1 to "
        "1, set both to 0.5.");
    keys.set("std", 1);
  }
  if (!module.returns_loss && !module.takes_integers) fit_size_to_module(draft, module, data.image);
  if (head_of_job(draft.job) == Head::one_class) warn_of_spare_scores(module, data);
  fit_module_batch(module, data.rows, usual_micro_batch_of(module), draft.job, draft.comments);
}

}  // namespace convoy
