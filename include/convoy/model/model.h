// From a job file to the graph that computes it. Everything here throws InputError for a bad job.
#pragma once

#include <map>
#include <optional>

#include "convoy/base/field.h"
#include "convoy/graph/graph.h"
#include "convoy/graph/mapped_tensor.h"
#include "convoy/model/modules.h"

namespace convoy {

/// Reads and checks a job file. A job with a [sweep] needs one of its points. `recorded` is the
/// resolved job of a run that is being resumed. It supplies the defaults that differ between
/// versions.
JobSpec load_job(const Path& file, const std::vector<Override>& overrides = {},
                 const SweepPoint* point = nullptr, const Tree& recorded = {},
                 const KeptModules& kept = {});

/// Reads a job from `text`, as if the file `source` held it.
JobSpec load_job_text(std::string_view text, const Path& source,
                      const std::vector<Override>& overrides, const KeptModules& kept = {});

/// Reads only `name` and `resources`, which say where the job's run folder lies.
JobSpec load_name_and_resources(const Path& file, const std::vector<Override>& overrides);

/// What it takes to run a classifier's job on other images.
struct Classifier {
  NetworkSpec network;
  std::vector<double> mean;
  std::vector<double> std;
};

/// Reads that from the text of the classifier's job, whose data need not exist.
Classifier read_classifier(std::string_view text, const std::string& source,
                           const KeptModules& kept = {});

/// What the model needs to know of the training data.
struct DataShape {
  Shape image;  ///< One sample, channels last. For text, a window of tokens.
  DType pixels = DType::u8;
  int64_t classes = 0;  ///< The number of classes or tokens; 0 if the dataset does not say.
  TensorType extra;     ///< A row's targets, mask or captions. Its shape is empty without any.
  int64_t rows = 0;
  /// Counts the samples of each class. It reads all the data, so only a new run calls it.
  std::function<std::vector<double>(int64_t classes)> count_classes;
  bool is_windowed = false;  ///< Whether `convert` has clipped the pixels to the range from 0 to 1.
  Fields arrays;             ///< The named arrays. If there are only those, `image` is empty.
  Shape held_out_rows;       ///< How many rows each dataset has that will be evaluated.
};

/// A trained classifier, in whose features images are compared.
struct FeatureNetwork {
  FeatureSpec spec;
  Classifier classifier;
  std::map<std::string, Shape> shapes;  ///< The shapes of its tensors, as files hold them.
  std::function<void(const std::string& name, std::span<float> values)> read;
  std::string identity;  ///< Its path, and after a space what decides its features.

  bool takes_colour() const;
};

struct Model {
  Graph graph;
  int64_t classes = 0;  ///< Labels or tokens must be below this. It is 0 if none are read.
};

/// Checks the layers and fills in their defaults. The job's schedule_steps must be fixed, and
/// `features` given if the task names any. It allocates no weights.
Model build_model(JobSpec& job, const DataShape& data, const FeatureNetwork* features = nullptr);

/// A graph with only the sample program, for a job that has been resolved and draws pictures.
Graph build_sampler(JobSpec& job, const DataShape& data);

/// A model with only the eval program, for a job that has been resolved.
Model build_evaluator(JobSpec& job, const DataShape& data, const FeatureNetwork* features);

/// A graph whose eval program needs no labels, and gives output::prediction: logits, values, or a
/// picture from 0 to 1. With that come the outputs by which a picture is scored.
Graph build_predictor(JobSpec& job, const DataShape& data);
/// The same in fp32, without the rewrites that serve the engines, for translating it. For a
/// language model, it gives the logits at each position of a window of tokens.
Graph build_plain_predictor(JobSpec& job, const DataShape& data);
/// Refuses a job whose task predicts nothing from images.
void require_predictor(const JobSpec& job);

/// A graph whose eval program turns float images from 0 to 1 into output::generated_features.
Graph build_feature_extractor(const FeatureNetwork& features, const Shape& image,
                              int64_t micro_batch);

/// The update rule of the optimizer `type`. Defaults stand in for what `keys` leaves out.
UpdateRulePtr make_optimizer(const std::string& type, const Tree& keys = Tree::table());

/// A dense layer that reads a flattened image, where pooling first would save most of its weights.
struct FlattenedImage {
  TensorType image;
  const LayerInfo* dense;
};
std::vector<FlattenedImage> flattened_images(const Graph& graph);

/// Whether the network's last layer is of a type that takes the key `tile`.
bool has_tileable_head(const NetworkSpec& network);

/// The learning rate of a step, counted from 0.
double learning_rate(const OptimizerSpec& optimizer, int64_t step);

// Inference on the CPU with weights that stay in their file.

/// Leaves each variable that `find` knows in its file, with the type and order that it has there.
/// If programs need another type or order, they unpack it before each use, among the activations.
/// The smallest of such variables stay in the arena instead, until they take `loaded_bytes`.
/// The graph must have no phases.
void map_weights(Graph& graph,
                 const std::function<std::optional<MappedTensor>(const Variable&)>& find,
                 int64_t loaded_bytes);

}  // namespace convoy
