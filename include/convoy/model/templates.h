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
  int64_t outputs = 0;         ///< The number of classes or targets; 0 for a task without.
  Tree statistics;             ///< Has `mean` and `std`, or is null for text.
  bool is_pretrained = false;  ///< The weights of train.init then fix the layers and their input.
};

/// What a head can predict: "classify", "multi-label", "regress" and "segment".
std::vector<std::string> head_task_names();

/// Which of those the job does. It is empty for a job without a head, such as a GAN.
std::string head_task_of(const Tree& job);

/// Makes the job do that `task`, and drops what suits only its earlier one.
void set_head_task(Tree& job, const std::string& task);

/// Gives the network's last layer that many units or channels.
void fit_head(Tree& job, int64_t outputs);

/// Changes the job's batch, head, normalising, crops and layer sizes. Throws InputError.
void fit_template(Tree& job, const TemplateData& data);

/// Makes the trained layers learn slowly, under a new head unless `keeps_head`.
void set_up_fine_tuning(Tree& job, bool keeps_head);

/// The last stage: gives a small dataset enough steps, and adds the keys that every new job should
/// have, with their reasons.
void complete_recipe(Tree& job, const TemplateData& data, JobComments& comments);

// How a job file writes values.

/// A value for a key such as `kernel`: one number if all axes agree, and else a list.
Tree per_axis_value(const Shape& values);

/// Rounds to so many significant digits.
double to_digits(double value, int digits);

/// `mean` and `std` for [data] from those of the data, with no more digits than matter.
Tree normalisation_of(const Tree& statistics);

}  // namespace convoy
