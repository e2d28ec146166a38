// Fitting a template, which is a parsed job file, to a dataset for `convoy new`.
#pragma once

#include "convoy/base/shape.h"
#include "convoy/job/job.h"

namespace convoy {

/// The training data that a template is fitted to.
struct TemplateData {
  std::string name;  ///< For messages.
  int64_t rows = 0;
  Shape image;
  DType pixels = DType::u8;
  DType stored_pixels = DType::u8;  ///< Before a z-score or a window makes them float32.
  int64_t outputs = 0;              ///< The number of classes or targets; 0 for a task without.
  Tree statistics;                  ///< Has `mean` and `std`, or is null for text.
  bool is_pretrained = false;  ///< The weights of train.init then fix the layers and their input.
};

/// What the last layer of a network predicts. A GAN, for example, has no such head.
enum class Head { none, one_class, any_classes, values, mask };

/// The head that `convoy new --task` names so, or none.
Head head_named(const std::string& name);
std::vector<std::string> head_names();

Head head_of_job(const Tree& job);

/// Gives the job the task of that head, and drops what suits only its earlier one.
void set_head(Tree& job, Head head);

/// Gives the network's last layer that many units or channels.
void fit_head(Tree& job, int64_t outputs);

/// Changes the job's batch, head, normalising, crops and layer sizes. Throws InputError.
void fit_template(Tree& job, const TemplateData& data);

/// Gives the template the stages or patches that fit_template() gave it in the resolved job
/// `earlier`.
void follow_stages_of(const Tree& earlier, Tree& job);

/// Makes the trained layers learn slowly, under a new head unless `keeps_head`.
void set_up_fine_tuning(Tree& job, bool keeps_head);

/// The last stage: gives a small dataset enough steps, and adds the keys that every new job should
/// have, with their reasons.
void complete_recipe(Tree& job, const TemplateData& data, JobComments& comments);

/// A U-Net's *levels* each work at one resolution. Its lists start at the finest level.
struct UnetLevels {
  std::vector<int64_t> channels;
  std::vector<Shape> kernels;
  std::vector<Shape> pools;  ///< One for each step from a level down to the next.
};

/// Replaces the job's network with a U-Net for its head, which is a mask or values.
void write_unet(Tree& job, const UnetLevels& levels, int64_t outputs);

/// Gives the job the loss and the optimizer that suit such a U-Net.
void set_unet_recipe(Tree& job, JobComments& comments);

// How a job file writes values.

/// A value for a key such as `kernel`: one number if all axes agree, and else a list.
Tree per_axis_value(const Shape& values);

/// Rounds to so many significant digits.
double to_digits(double value, int digits);

/// `mean` and `std` for [data] from those of the data, with no more digits than matter.
Tree normalisation_of(const Tree& statistics);

}  // namespace convoy
