// Fitting a template, which is a parsed job file, to a dataset for `convoy new`.
#pragma once

#include "convoy/base/shape.h"
#include "convoy/base/tree.h"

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

/// Changes the job's batch, head, normalising, crops and layer sizes. Throws InputError.
void fit_template(Tree& job, const TemplateData& data);

/// Makes the trained layers learn slowly, under a new head unless `keeps_head`.
void set_up_fine_tuning(Tree& job, bool keeps_head);

}  // namespace convoy
