// The job files under jobs/, which the program carries, and fitting one to a dataset.
#pragma once

#include "convoy/base/subprocess.h"
#include "convoy/data/dataset.h"

namespace convoy {

std::vector<std::string> template_names();

/// Throws InputError.
std::string template_text(const std::string& name);

/// What a template is fitted to.
struct TemplateData {
  DatasetInfo train;
  int64_t outputs = 0;         ///< Classes or targets; 0 for a task without.
  Tree statistics;             ///< `mean` and `std`; null for text.
  bool is_pretrained = false;  ///< The weights of train.init then fix the layers and their input.
};

/// Changes the parsed `job`: its normalising, crops, layer sizes, head and batch.
void fit_template(Tree& job, const TemplateData& data);

/// The last layer that has `units` or `channels`, of the first network.
Tree& head_of(Tree& job);

}  // namespace convoy
