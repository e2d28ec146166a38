// Writing a job file from a template, fitted to a dataset and a device.
#pragma once

#include <string>
#include <vector>

#include "convoy/base/record.h"
#include "convoy/data/dataset.h"

namespace convoy {

struct NewOptions {
  std::string template_name;
  std::string data;        ///< "FILE" or "FILE:SPLIT".
  DatasetLocation arrays;  ///< Where a foreign file keeps its arrays; without `file` and `split`.
  std::string task;        ///< What the head predicts. If it is empty, the data decides.
  Path model;              ///< The PyTorch module, for the template of that name.
  Path init;               ///< Weights to fine-tune, if any.
  int64_t lora_rank = 0;   ///< Above 0, a pretrained transformer or a module is tuned with LoRA.
  Path output;             ///< If it is empty, nothing is written.
  bool force = false;      ///< An existing output may be replaced.

  // Those of these that are given become the job's [resources].
  std::string device;
  std::string gpu_type;
  std::string gpu_memory;
  int64_t ranks = 0;
  std::string site;
};

struct NewResult {
  std::string template_name;
  std::string device;                 ///< What the settings suit: "cpu" or "cuda".
  std::optional<int64_t> most_ranks;  ///< For GPUs: how many the micro-batches give work to.
  int64_t parameters = 0;
  std::string job;  ///< The text of the job file.
  std::optional<Path> file;
  CONVOY_FIELDS(device, most_ranks, parameters, job, file)
};

/// Throws InputError where the template cannot be fitted to the data.
NewResult new_job(const NewOptions& options);

Tree to_tree(const NewResult& result);

// The job files under jobs/, which the program carries, and `module` and `pretrained`, which
// have no text.

std::vector<std::string> template_names();

/// These throw InputError.
void require_template(const std::string& name);
std::string template_text(const std::string& name);

}  // namespace convoy
