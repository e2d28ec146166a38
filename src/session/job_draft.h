// A job file while `convoy new` fits it to a dataset, and the stages of that work.
#pragma once

#include "convoy/data/describe.h"
#include "convoy/model/module_template.h"
#include "convoy/model/transformer.h"
#include "convoy/session/new.h"
#include "convoy/session/workload.h"
#include "convoy/weights/weight_file.h"

namespace convoy {

struct JobDraft {
  Tree job;
  Path file;  ///< Where the job is meant to lie.
  JobComments comments;

  /// Sets a key of one of the job's tables, and says why in a comment above it.
  void choose(const std::string& table, const std::string& key, Tree value, std::string reason);

  /// Throws InputError.
  JobSpec load() const;
};

/// The head that `--task` names, or none if it is empty. Throws InputError.
Head asked_head(const std::string& asked);

/// The head that the split's labels or targets call for, or else none.
Head head_for(const SplitDescription& split);

/// Gives a template of a classifier or a regressor the task that `asked` names, or else the one
/// that the labels or targets of its training data call for. Other templates keep their task.
void choose_task(JobDraft& draft, const std::string& template_name, const std::string& asked);

/// The number of scores or values that the network must give for each sample. It is 0 for a task
/// without a head. `info` has the model's classes.
int64_t count_outputs(const TaskSpec& task, const DatasetInfo& info, Dataset& train);

/// The number of classes in masks that have each value so often, and of which `named` have a name.
/// 255 stands for no class if no other value comes near it, and the job then ignores it.
int64_t count_mask_classes(JobDraft& draft, std::vector<double> counts, int64_t named,
                           const std::string& dataset);

/// Takes over the normalisation that the weights were trained with, and their head if it predicts
/// the same `classes`. The images are brought to the channels that the weights take.
void start_from(const WeightFile& weights, JobDraft& draft, const TemplateData& data,
                const std::vector<std::string>& classes);

/// Makes the job's [data] `keys` bring the images to the number of channels that `weights` take.
void match_channels(int64_t taken, const Path& weights, Tree& keys, const TemplateData& data);

/// Gives the job of a pretrained language model its sequence length, and checks its tokens.
void fit_pretrained_text(JobDraft& draft, const Transformer& model, const Path& folder);

/// The augmentation that scales `stored` images to the size of `wanted` ones. A crop or a flip
/// would change a target such as a size or a position, so a regression gets neither.
Tree scaling_to(const Shape& wanted, const Shape& stored, Head head);

/// Gives the job of a pretrained ViT its images, and a new head unless it has the data's `classes`.
void fit_pretrained_images(JobDraft& draft, const Transformer& model, const WeightFile& weights,
                           const TemplateData& data, const std::vector<std::string>& classes);

/// Replaces the template's network, patches, normalisation and recipe with those that suit its
/// cases and its device. With starting `weights`, the network and the patch are theirs.
void design_unet(JobDraft& draft, const WeightFile* weights);

// A PyTorch module.

/// The head that `asked` names, or else the one that the data and the module's output call for.
Head head_for_module(const ModuleOutline& module, const DatasetLocation& data,
                     const std::string& asked);

/// Whether the module gives maps for images or volumes, which may then have any size, or takes
/// its own loss of cases that can only be read in patches.
bool trains_on_patches(const ModuleOutline& module, Head head, const DatasetLocation& data);

/// A module whose job rescales nothing gives the same answers back in PyTorch. So this sets `mean`
/// and `std` to 0 and 1, and returns true, if the data's `statistics` are near unit scale.
bool keep_scale_of_inputs(JobDraft& draft, const Tree& statistics);

/// The same for a regression's `standardize`.
void keep_scale_of_targets(JobDraft& draft, Dataset& train);

/// Does what design_unet() does, for a network and a patch that are given.
void design_patches(JobDraft& draft, const ModuleOutline& module);

/// Gives the job its channels and, unless it has patches, its normalisation, size and batch.
void fit_module_job(JobDraft& draft, const ModuleOutline& module, const TemplateData& data);

}  // namespace convoy
