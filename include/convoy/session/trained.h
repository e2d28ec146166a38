// Finding and opening what a run has trained. Failures throw InputError.
#pragma once

#include "convoy/session/model_inputs.h"
#include "convoy/session/model_options.h"
#include "convoy/weights/weight_file.h"

namespace convoy {

/// The job that the checkpoint or the export at `path` records, with the modules that it holds.
JobSpec job_in(const CheckpointHeader& header, const Path& path);

/// The file of weights that `source` stands for. That is `source` itself if it is a file. In a run,
/// or a sweep's best point, it is the `wanted` checkpoint: "last", "best" or a step. The default is
/// the best if the run has selected one, and otherwise the last. The choice is logged. A sweep
/// over folds has no best point, and is refused.
Path choose_checkpoint(const Path& source, const std::string& wanted = "");

/// Whether `data` has the fingerprint of the data that the weights were trained on. Data that
/// shares only some rows with that is not recognised.
bool was_trained_on(const CheckpointHeader& weights, Dataset& data);

/// Whether `source` has rows of the data that the weights were trained on, as another fold than the
/// one that they held out has. That data is sought where their job names it and in the source's own
/// files, and is recognised by its fingerprint. Data that cannot be opened counts as other data.
bool has_training_rows(const SourceSpec& source, const WeightFile& weights);

/// Opens the classifier in whose features images are compared. Its weights are read only when a
/// graph's variables are initialised.
FeatureNetwork open_features(const FeatureSpec& spec);

/// A file of weights, with the job that says what network they belong to.
class TrainedModel {
 public:
  /// The overrides in `more` apply after the options' settings.
  explicit TrainedModel(const ModelOptions& options, const std::vector<Override>& more = {});

  const WeightFile& weights() const { return weights_; }
  JobSpec& job() { return job_; }
  UsedWeights used_weights() const { return {weights_.path(), weights_.header().step}; }

  /// Files from other tools do not record their inputs.
  const std::optional<ModelInputs>& inputs() const { return inputs_; }

  /// Makes the graph's variables start from the file, so this model must outlive the graph. The
  /// error names the tensors that are missing or have another shape.
  void give_weights_to(Graph& graph) const;

 private:
  WeightFile weights_;
  JobSpec job_;
  std::optional<ModelInputs> inputs_;
};

}  // namespace convoy
