// From a job to the graph that computes it.
#pragma once

#include <map>

#include "convoy/graph/graph.h"
#include "convoy/job/job.h"

namespace convoy {

/// What the model needs to know of the training data.
struct DataShape {
  Shape image;  ///< One sample, channels last. For text, a window of tokens.
  DType pixels = DType::u8;
  int64_t classes = 0;  ///< Or tokens. 0 where the dataset does not say.
  TensorType extra;     ///< A row's targets, mask or captions. Its shape is empty without any.
  int64_t rows = 0;
  /// How often each of so many classes occurs. It reads the data, when a run first starts.
  std::function<std::vector<double>(int64_t classes)> count_classes;
  bool is_windowed = false;  ///< Whether `convert` has clipped the pixels to the range from 0 to 1.
};

/// A trained classifier, in whose features images are compared.
struct FeatureNetwork {
  FeatureSpec spec;
  Classifier classifier;
  std::map<std::string, Shape> shapes;  ///< Of its tensors, as files hold them.
  std::function<void(const std::string& name, std::span<float> values)> read;
  std::string identity;  ///< Its path, and after a space what decides its features.

  bool takes_colour() const;
};

struct Model {
  Graph graph;
  int64_t classes = 0;  ///< Labels, masks' classes or tokens must be below this. 0: it reads none.
};

/// Checks the layers and fills in their defaults. The job's schedule_steps must be fixed, and
/// `features` given if the task names any. It allocates no weights. Throws InputError, as do
/// the other builders here.
Model build_model(JobSpec& job, const DataShape& data, const FeatureNetwork* features = nullptr);

/// A graph with only the sample program, for a job that has been resolved.
Graph build_sampler(JobSpec& job, const DataShape& data);

/// Likewise with only the eval program.
Model build_evaluator(JobSpec& job, const DataShape& data, const FeatureNetwork* features);

/// A graph whose eval program needs no labels, and gives output::prediction: logits, values, or a
/// picture from 0 to 1. With that come the outputs by which a picture is scored.
Graph build_predictor(JobSpec& job, const DataShape& data);
/// Throws InputError if the job's task has none.
void require_predictor(const JobSpec& job);

/// A graph whose eval program turns float images from 0 to 1 into output::generated_features.
Graph build_feature_extractor(const FeatureNetwork& features, const Shape& image,
                              int64_t micro_batch);

/// The learning rate of a step, counted from 0.
double learning_rate(const OptimizerSpec& optimizer, int64_t step);

}  // namespace convoy
