// What all tasks are built from. A task adds phases, an eval program and perhaps a sample program.
#pragma once

#include <set>

#include "convoy/job/section.h"
#include "convoy/model/model.h"
#include "convoy/model/network.h"
#include "convoy/ops/losses.h"

namespace convoy {

struct TaskBuilder {
  Graph& graph;
  JobSpec& job;
  const DataShape& data;
  const FeatureNetwork* features = nullptr;
  int64_t label_limit = 0;  ///< For Model::classes.
  std::set<std::string> listed_networks;

  const TaskSpec& spec() const { return job.task; }
  /// For the keys whose defaults depend on the data or the networks.
  Section keys() { return Section(job.resolved, "top level").section("task"); }
  /// The one that predicts or generates: the first.
  NetworkSpec& main_network() { return job.networks.front(); }
  /// "name." if the job has several networks.
  std::string prefix_of(const NetworkSpec& network) const;

  Builder new_builder(Mode mode) { return {graph, mode, job.train.seed}; }

  /// Makes the builder's next layers those of `network`, with its own variables.
  void use(Builder& builder, const NetworkSpec& network);
  /// Appends the network as the builder now uses it.
  NetworkOutput run(Builder& builder, NetworkSpec& network, ValueId input,
                    NetworkSetting setting = {});

  /// Throws InputError at the network's last layer.
  [[noreturn]] void refuse_output(NetworkSpec& network, const std::string& problem) const;

  /// Ends the builder as a phase that trains `networks`, which share an optimizer, on the sum over
  /// the batch of `weight` * `loss`.
  void minimise(Builder& builder, ValueId loss, double weight,
                const std::vector<const NetworkSpec*>& networks);
  /// In training that, for the mean over the batch and all networks but a discriminator. Else it
  /// ends the builder as the eval program.
  void finish(Builder& builder, ValueId loss, double terms_per_sample = 1);
};

/// "28x28x1".
std::string format_sample_of(const Builder& builder, ValueId value);

/// The sum over the slot of each sample's mean loss. Without `targets`, each is `target`.
ValueId add_mean_loss(Builder& builder, ops::PointLossKind kind, ValueId x, ValueId targets,
                      float target = 0);

/// The task's l1, l2 or bce between a network's output and its targets.
struct Comparison {
  ValueId loss;        ///< As add_mean_loss() gives it.
  ValueId prediction;  ///< For bce, after the sigmoid.
};
Comparison compare(Builder& builder, const TaskBuilder& task, const NetworkOutput& output,
                   ValueId targets);
ValueId prediction_of(Builder& builder, const TaskBuilder& task, const NetworkOutput& output);

// Each of these builds a phase or more in training, and else the eval program.
void add_classification(TaskBuilder& task, Mode mode);
void add_segmentation(TaskBuilder& task, Mode mode);
void add_language_model(TaskBuilder& task, Mode mode);
void add_regression(TaskBuilder& task, Mode mode);
void add_autoencoder(TaskBuilder& task, Mode mode);
void add_vae(TaskBuilder& task, Mode mode);
void add_gan(TaskBuilder& task, Mode mode);
void add_inpainting(TaskBuilder& task, Mode mode);

// And these the sample program.
void sample_language_model(TaskBuilder& task, Builder& builder);
void sample_autoencoder(TaskBuilder& task, Builder& builder);
void sample_vae(TaskBuilder& task, Builder& builder);
void sample_gan(TaskBuilder& task, Builder& builder);
void sample_inpainting(TaskBuilder& task, Builder& builder);

// And these return a predictor's answer.
ValueId predict_classes(TaskBuilder& task, Builder& builder);
ValueId predict_values(TaskBuilder& task, Builder& builder);
ValueId predict_with_autoencoder(TaskBuilder& task, Builder& builder);
ValueId predict_with_vae(TaskBuilder& task, Builder& builder);
ValueId predict_hole(TaskBuilder& task, Builder& builder);

}  // namespace convoy
