// `convoy new unet`: the data and the device decide the job, and comments give the reasons.
#include <algorithm>
#include <bit>
#include <cmath>

#include "convoy/base/units.h"
#include "convoy/data/case_survey.h"
#include "convoy/data/describe.h"
#include "convoy/session/job_source.h"
#include "convoy/session/sources.h"
#include "job_draft.h"
#include "target.h"
#include "unet_shape.h"

namespace convoy {
namespace {

/// What a job may cost on one kind of device.
struct UnetBudget {
  int64_t first_channels = 0;
  int64_t most_channels = 0;
  int64_t most_voxels = 0;  ///< In a patch. A GPU's memory may lower it.
  int64_t passes = 0;       ///< How often training sees as many voxels as the cases have.
  Range steps;
};

UnetBudget budget_of(bool on_gpu, size_t axes) {
  const bool is_flat = axes < 3;
  if (on_gpu) return {32, is_flat ? 512 : 320, is_flat ? 1 << 20 : 1 << 22, 500, {5'000, 250'000}};
  return {16, 128, is_flat ? 1 << 16 : 1 << 17, 8, {800, 5'000}};
}

/// The memory that a patch is fitted to where the card's is not known.
constexpr int64_t assumed_gpu_memory = int64_t{8} << 30;
/// If not even a patch of so many voxels fits the card, `plan` says what would help.
constexpr int64_t least_patch_voxels = 1 << 12;
constexpr int64_t least_unet_batch = 2;

/// What the design goes by.
struct UnetData {
  std::string name;
  CaseFormat format;
  std::vector<Case> cases;
  std::vector<std::string> classes;
  CaseSurvey survey;
  Tree statistics;  ///< The `mean` and `std` of all cases together.
  Tree record;      ///< What `convert` did.
  Spacing spacing;  ///< Empty unless all cases have one.
  Shape size;       ///< Of the median case, once it is resampled.

  /// Cases that `convert` has resampled or resized stay as they were asked for.
  bool resamples() const {
    return !spacing.empty() && !record.has("size") && !record.has("spacing");
  }
  bool has_masks() const { return format.extra.name == field::mask; }
};

UnetData survey_training_cases(const JobDraft& draft) {
  const JobSpec job = draft.load();
  const auto cases = open_cases_of(job, job.data.train, job.task.content);
  UnetData data{.name = cases->info().name,
                .format = cases->format(),
                .classes = cases->info().classes,
                .survey = survey_cases(*cases),
                .statistics = pooled_statistics(*cases),
                .record = read_preprocessing(job.data.train.parts[0].file)};
  for (int64_t index = 0; index < cases->count(); ++index) data.cases.push_back(cases->at(index));
  data.spacing = transformed(common_spacing(data.cases, data.format.axes),
                             [](double each) { return to_digits(each, 4); });
  data.size =
      median_size(data.cases, data.format.axes, data.resamples() ? data.spacing : Spacing());
  return data;
}

void choose_spacing(JobDraft& draft, const UnetData& data) {
  const auto lacks_spacing = [](const Case& each) { return each.spacing.back() == 0; };
  if (data.spacing.empty() && !std::ranges::all_of(data.cases, lacks_spacing)) {
    throw InputError(
        "{} has no voxel spacing, but other cases have, so they cannot be brought to one scale; "
        "save it with its spacing, or leave it out",
        std::ranges::min(data.cases, {}, [](const Case& each) {
          return each.spacing.back();
        }).name);
  }
  if (!data.resamples()) return;
  draft.choose("data", "spacing", Tree::list_of(data.spacing),
               coarse_axis(data.spacing)
                   ? "The cases' median voxel size. Along the coarse axis it may be finer, to keep "
                     "the thinner slices. Every scan is resampled to it."
                   : "The cases' median voxel size. Every scan is resampled to it.");
}

/// The dataset may name the channel's modality. Otherwise air, at about -1000, tells.
bool is_ct_channel(const UnetData& data, size_t channel) {
  const std::vector<Tree>& modalities = data.record.get("modalities").items();
  if (channel < modalities.size() && lowercase(modalities[channel].text()) == "ct") return true;
  const ChannelSurvey& values = data.survey.channels[channel];
  return modalities.empty() && values.lowest >= -4096 && values.lowest <= -900 &&
         values.highest > 0 && values.foreground_low >= -1100 && values.foreground_high <= 4096;
}

/// Each scan is z-scored, except in the channels that hold CT.
void normalise_scans(JobDraft& draft, const UnetData& data) {
  Tree windows = Tree::list();
  Tree z_scores = Tree::list();
  Tree statistics = Tree::table({{"mean", Tree::list()}, {"std", Tree::list()}});
  for (size_t channel = 0; channel < data.survey.channels.size(); ++channel) {
    const ChannelSurvey& values = data.survey.channels[channel];
    const double low = std::floor(values.foreground_low);
    const double width = std::max(std::ceil(values.foreground_high) - low, 1.0);
    const bool is_ct = is_ct_channel(data, channel);
    windows.push(is_ct ? Tree::list_of(std::vector{low, low + width}) : Tree::list());
    z_scores.push(!is_ct);
    statistics.find("mean")->push(is_ct ? (values.foreground.mean - low) / width : 0);
    statistics.find("std")->push(is_ct ? values.foreground.deviation / width : 1);
  }
  const auto scored = std::ranges::count_if(z_scores.items(), &Tree::boolean);
  const auto channels = std::ssize(z_scores.items());
  if (scored > 0) {
    draft.choose("data", "z_score", scored == channels ? Tree(true) : z_scores,
                 "These intensities have no fixed scale, so each case is normalised on its own.");
  }
  if (scored == channels) return;
  draft.choose("data", "window", channels == 1 ? windows.items()[0] : windows,
               "This is CT, whose numbers mean the same in every scan. The window holds 99% of the "
               "values under the masks, and mean and std are those of these values.");
  draft.job.find("data")->merge(normalisation_of(statistics));
}

/// All cases share one mean and deviation.
void normalise_together(JobDraft& draft, const UnetData& data) {
  const Tree normalisation = normalisation_of(data.statistics);
  draft.choose("data", "mean", normalisation.at("mean"),
               "The cases share one scale, so they are all normalised alike.");
  draft.job.find("data")->set("std", normalisation.at("std"));
}

bool holds_photos(const UnetData& data) {
  return data.format.axes == 2 && data.format.channels == 3 && data.format.pixel_type == DType::u8;
}

void choose_normalisation(JobDraft& draft, const UnetData& data) {
  // A field's values depend on the scale of its inputs, which a z-score would remove.
  const bool is_prepared = data.record.has("window") || data.record.has("z_score");
  if (is_prepared || holds_photos(data) || !data.has_masks())
    return normalise_together(draft, data);
  normalise_scans(draft, data);
}

bool names_a_side(const std::string& name) {
  return contains(lowercase(name), "left") || contains(lowercase(name), "right");
}

void choose_augmentation(JobDraft& draft, const UnetData& data) {
  Tree augment = parse_toml(R"(rotation = { degrees = 15, p = 0.2 }
                               scaling = { range = [0.8, 1.25], p = 0.2 }
                               noise = { std = [0, 0.1], p = 0.1 }
                               gamma = { range = [0.7, 1.5], p = 0.3 })",
                            "the augmentation");
  std::string reason = "Mild changes of pose and contrast.";
  if (const std::optional<size_t> coarse = coarse_axis(data.spacing);
      coarse && data.format.axes == 3) {
    Tree plane = Tree::list();
    for (size_t axis = 0; axis < data.spacing.size(); ++axis) {
      const std::string letter(1, "dhw"[axis]);
      if (axis == *coarse) augment.find("rotation")->set("axes", Tree::list()).push(letter);
      if (axis != *coarse) plane.push(letter);
    }
    augment.find("scaling")->set("axes", plane);
    reason += " The slices are thick, so they are turned and scaled only in their own plane.";
  }
  if (std::ranges::any_of(data.classes, names_a_side)) {
    reason += " There are no flips, since the classes tell left from right.";
  } else {
    augment.set("flip", Tree::list_of(std::vector{"w"}));
    reason +=
        " Remove flip if the classes tell left from right, and add axes if up and down are "
        "alike.";
  }
  draft.choose("data", "augment", augment, reason);
}

void choose_patch(JobDraft& draft, const UnetData& data, const Shape& size, std::string reason) {
  Tree patch = Tree::table({{"size", Tree::list_of(size)}});
  if (data.has_masks()) {
    patch.set("foreground", 0.33);
    reason += " A third of the patches lie on a class, so that rare ones are seen.";
  }
  draft.choose("data", "patch", patch, reason);
}

/// Holds what stays the same while patches of several sizes are tried.
class UnetDesigner {
 public:
  UnetDesigner(JobDraft& draft, const UnetData& data, int64_t outputs)
      : draft_(draft), data_(data), outputs_(outputs), asked_(draft.load().resources) {
    const std::optional<Site> site = site_of(asked_);
    if (takes_gpu(asked_, site)) gpu_ = find_gpu_target(asked_, site);
    budget_ = budget_of(gpu_.has_value(), data.format.axes);
    limit_ = gpu_ ? describe_memory(*gpu_) : "the time of a step on a CPU";
    if (gpu_ && gpu_->memory == 0) gpu_->memory = assumed_gpu_memory;
  }

  /// Returns the patch's size.
  Shape choose_network() {
    int64_t voxels = std::min(budget_.most_voxels, element_count(data_.size));
    while (true) {
      const UnetShape unet = shape_unet(data_.size, data_.spacing, voxels);
      write_network(unet);
      if (voxels <= least_patch_voxels || has_room()) return unet.patch;
      voxels = voxels * 4 / 5;
    }
  }

  void choose_batch_and_length(const Shape& patch) {
    const double patches = static_cast<double>(element_count(data_.size)) *
                           static_cast<double>(data_.cases.size()) /
                           static_cast<double>(element_count(patch));
    const int64_t batch = batch_for(element_count(patch), patches);
    draft_.choose("train", "batch", batch,
                  "Two patches are enough for instance norm and Dice. Small patches get more, up "
                  "to a twentieth of the data. Each rank needs one.");
    const double wanted =
        static_cast<double>(budget_.passes) * patches / static_cast<double>(batch);
    const int64_t steps = std::clamp<int64_t>(std::llround(to_digits(wanted, 2)),
                                              budget_.steps.begin, budget_.steps.end);
    draft_.choose(
        "train", "steps", steps,
        fmt::format("Enough to see the cases {} times over, but from {} to {} on a {}. "
                    "Longer runs usually score a little better.",
                    budget_.passes, budget_.steps.begin, budget_.steps.end, gpu_ ? "GPU" : "CPU"));
    draft_.choose("train", "eval_every", steps / (gpu_ ? 10 : 4),
                  "An evaluation covers every held-out case whole, so there are only a few.");
  }

 private:
  static std::string describe_memory(const GpuTarget& gpu) {
    if (gpu.memory > 0) return fmt::format("the GPU's {}", format_bytes(gpu.memory));
    return fmt::format("a GPU of {} (give --gpu-memory for yours)",
                       format_bytes(assumed_gpu_memory));
  }

  bool has_room() const { return !gpu_ || fits_without_savings(Workload(draft_.load()), *gpu_); }

  int64_t batch_for(int64_t patch_voxels, double patches) const {
    constexpr int64_t most_batch = 32;
    const int64_t most = std::min(
        {budget_.most_voxels / patch_voxels, static_cast<int64_t>(patches / 20), most_batch});
    const auto batch =
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::max(most, least_unet_batch)));
    return round_up(batch, std::max(asked_.ranks, 1));
  }

  void write_network(const UnetShape& unet) {
    const bool is_whole = std::ranges::equal(unet.patch, data_.size, std::greater_equal());
    const std::string reason =
        is_whole ? fmt::format("A patch covers the median case, of {}.", format_shape(data_.size))
                 : fmt::format("As much of the median case, of {}, as suits {}.",
                               format_shape(data_.size), limit_);
    choose_patch(draft_, data_, unet.patch, reason);
    UnetLevels levels = unet.levels;
    for (size_t level = 0; level < levels.kernels.size(); ++level) {
      levels.channels.push_back(std::min(budget_.first_channels << level, budget_.most_channels));
    }
    write_unet(draft_.job, levels, outputs_);
    draft_.comments["networks.model.layers"] = fmt::format(
        "{}, since an axis is halved while it keeps 4 voxels, at most 5 times. A coarse axis waits "
        "for the others. The channels start at {} on a {}, and double up to {}.",
        count_of(std::ssize(levels.kernels), "level"), budget_.first_channels, gpu_ ? "GPU" : "CPU",
        budget_.most_channels);
  }

  JobDraft& draft_;
  const UnetData& data_;
  int64_t outputs_;
  ResourceSpec asked_;
  std::optional<GpuTarget> gpu_;
  UnetBudget budget_;
  std::string limit_;  // What keeps the patch from growing.
};

/// The network stays as the job `earlier` has it.
void take_network_of(const Tree& earlier, JobDraft& draft, int64_t outputs) {
  draft.job.erase("blocks");
  if (earlier.has("blocks")) draft.job.set("blocks", earlier.at("blocks"));
  Tree layers = earlier.at("networks").items().at(0).at("layers");
  for (Tree& layer : layers.items()) {
    for (const char* key : inherited_layer_keys) layer.erase(key);
  }
  draft.job.find("networks")->find("model")->set("layers", layers);
  draft.comments["networks.model.layers"] = "This is the network of the starting weights.";
  fit_head(draft.job, outputs);
}

}  // namespace

void design_unet(JobDraft& draft, const WeightFile* weights) {
  const Tree shipped = draft.job;
  draft.job.find("data")->erase("augment");
  draft.job.find("data")->set("patch", Tree::table({{"size", 16}}));
  draft.job.set("train", Tree::table({{"steps", 1},
                                      {"batch", least_unet_batch},
                                      {"micro_batch", 1},
                                      {"seed", draft.job.at("train").at("seed")}}));
  const UnetData data = survey_training_cases(draft);
  const int64_t outputs = data.has_masks() ? count_mask_classes(draft, data.survey.class_positions,
                                                                std::ssize(data.classes), data.name)
                                           : data.format.extra.shape.at(0);
  choose_spacing(draft, data);
  choose_normalisation(draft, data);
  UnetDesigner designer(draft, data, outputs);
  const Shape patch = designer.choose_network();
  if (data.has_masks()) choose_augmentation(draft, data);
  set_unet_recipe(draft.job, draft.comments);
  designer.choose_batch_and_length(patch);
  if (weights == nullptr) return;
  // Weights from another tool record no job, so they can only be for the template's network.
  const std::string& recorded = weights->header().job;
  const Tree earlier = recorded.empty() ? shipped : parse_toml(recorded, weights->path());
  take_network_of(earlier, draft, outputs);
  if (const Tree& size = earlier.at("data").get("patch").get("size"); !size.is(Tree::Kind::null)) {
    draft.job.find("data")->find("patch")->set("size", size);
    draft.comments["data.patch"] = "The starting weights were trained on patches of this size.";
  }
}

void design_patches(JobDraft& draft, const ModuleOutline& module) {
  const int64_t least = module.micro_batches.begin;
  draft.job.find("data")->set("patch", Tree::table({{"size", 16}}));
  draft.job.set("train",
                Tree::table({{"steps", 1}, {"batch", least}, {"micro_batch", least}, {"seed", 1}}));
  const UnetData data = survey_training_cases(draft);
  const Shape patch(module.sample.begin(), module.sample.end() - 1);
  if (patch.size() != data.format.axes) {
    throw InputError(
        "its cases have {} axes, but the module was exported for {}; export it with a patch of the "
        "data",
        data.format.axes, format_shape(patch));
  }
  if (data.has_masks() && !module.returns_loss) {
    const int64_t classes =
        count_mask_classes(draft, data.survey.class_positions, std::ssize(data.classes), data.name);
    // One channel is the logit of the second of two classes.
    const int64_t scores = module.output.size() > patch.size() ? module.output[0] : 1;
    if (classes > std::max<int64_t>(scores, 2)) {
      throw InputError(
          "its masks have {} classes, but the module gives {}; give it a channel for each class, "
          "and export it again",
          classes, count_of(scores, "channel"));
    }
  }
  choose_spacing(draft, data);
  // Values of 16 bits come from a scanner, even where they happen to be near unit scale.
  if (data.format.pixel_type == DType::u16 || !keep_scale_of_inputs(draft, data.statistics))
    choose_normalisation(draft, data);
  choose_patch(draft, data, patch, "The module was exported with this size.");
  if (data.has_masks()) choose_augmentation(draft, data);
  const Tree optimizer = draft.job.at("optimizer");
  set_unet_recipe(draft.job, draft.comments);
  draft.job.set("optimizer", optimizer);
  UnetDesigner(draft, data, 0).choose_batch_and_length(patch);
  if (module.returns_loss) {
    draft.comments["train.eval_every"] = "An evaluation scores one fixed patch of each case.";
  }
  if (module.trains_batch_norm &&
      draft.job.at("train").at("batch").integer() < least_batch_norm_samples) {
    draft.choose("train", "batch", least_batch_norm_samples, "Batch norm needs this many patches.");
  }
  // A module's own loss may compare samples with each other, and one alone would teach it nothing.
  const int64_t micro_batch = module.returns_loss ? 8 : 1;
  fit_module_batch(module, INT32_MAX, micro_batch, draft.job, draft.comments);
}

}  // namespace convoy
