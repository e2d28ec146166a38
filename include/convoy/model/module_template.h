// The job that `convoy new` writes for a PyTorch module.
#pragma once

#include "convoy/model/templates.h"

namespace convoy {

/// The template has no file under jobs/, since the module and the data decide all of it.
constexpr const char* module_template = "module";

/// What a module's file says of the job that it needs.
struct ModuleOutline {
  Shape sample;  ///< Of its first argument, as it was exported, with the channels last.
  std::vector<Range>
      open_sides;  ///< The extents that the export allows for each side of the sample.
  bool takes_integers = false;
  bool returns_loss = false;
  RowContent content;  ///< The arrays that it takes, if it returns its loss.
  bool draws_noise = false;
  Shape output;  ///< For one sample, in PyTorch's order. Empty if it returns its loss.
  Range micro_batches;
  bool has_attention = false;
  bool trains_batch_norm = false;
  std::string head;  ///< The path of its last linear layer, if it has one.

  bool allows_sides(const Shape& extents) const;

  /// Whether the output has a value at each position of the sample.
  bool gives_map() const;
};

/// Throws InputError, with the fix, for a file that cannot be trained.
ModuleOutline outline_module(const Path& file);

/// A job without data for the module at `file`, which is written as the job will have it. Its task
/// has that head. Without one, it is a language model, an autoencoder, or the module's own loss.
Tree module_job(const ModuleOutline& module, const std::string& file, Head head,
                JobComments& comments);

/// Freezes the module, and gives its linear layers adapters. The head of a classifier or a
/// regressor still learns in full.
void tune_with_lora(const ModuleOutline& module, int64_t rank, Tree& job, JobComments& comments);

/// Lowers the batch until an epoch has some steps, and cuts it into micro-batches of at most
/// `usual`, as far as the export allows either.
void fit_module_batch(const ModuleOutline& module, int64_t rows, int64_t usual, Tree& job,
                      JobComments& comments);

}  // namespace convoy
