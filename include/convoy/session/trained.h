// Finding and opening what a run has trained.
#pragma once

#include "convoy/session/arguments.h"
#include "convoy/session/model_inputs.h"
#include "convoy/weights/weight_file.h"

namespace convoy {

Option checkpoint_option();

/// `own`, then --checkpoint, --job and --set.
std::vector<Option> model_options(std::vector<Option> own);

/// `source` if it is a file and nothing is `wanted`. Else that checkpoint of the run in `source`,
/// or of a sweep's best point: "last", "best" or a step. The default is the best where the run has
/// selected one, and otherwise the last. It logs the choice. Throws InputError.
Path choose_checkpoint(const Path& source, const std::string& wanted = "");

/// Whether `data` has the fingerprint of the data that the weights were trained on. It cannot tell
/// of data that shares only some rows with that.
bool was_trained_on(const CheckpointHeader& weights, Dataset& data);

/// It holds no weights until they are initialised. Throws InputError.
FeatureNetwork open_features(const FeatureSpec& spec);

/// A run, a checkpoint or a safetensors file, with the job that says what its weights are for.
/// Failures throw InputError.
class TrainedModel {
 public:
  /// Reads model_options(). `more` follow the overrides of --set.
  TrainedModel(const std::string& source, const Arguments& arguments,
               const std::vector<Override>& more = {});

  const WeightFile& weights() const { return weights_; }
  JobSpec& job() { return job_; }

  /// Nothing for other tools' files.
  const std::optional<ModelInputs>& inputs() const { return inputs_; }

  /// For a command's JSON result: `model`, which is the file, and its `step`, if it records one.
  Tree describe() const;
  /// " with the weights of step 40", for a command's text. Empty for other tools' files.
  std::string step_phrase() const;

  /// Makes the graph's variables start from the file, which must outlive it. The error names
  /// tensors that are missing or of another shape.
  void give_weights_to(Graph& graph) const;

 private:
  WeightFile weights_;
  JobSpec job_;
  std::optional<ModelInputs> inputs_;
};

}  // namespace convoy
