// What tasks are written with. Each task is one file, tasks/NAME.cpp, which defines
// `TaskType convoy::tasks::NAME::type()`. The build makes the table of tasks from the files' names.
#pragma once

#include <set>

#include "convoy/model/images.h"
#include "convoy/model/network.h"
#include "convoy/model/templates.h"
#include "convoy/ops/losses.h"
#include "convoy/ops/ops.h"

namespace convoy {

/// A template while its task fits it to the data. A network is named by its place in the file.
class TemplateDraft {
 public:
  TemplateDraft(Tree& job, const TemplateData& data)
      : job_(job), data_(data), sides_(data.image.begin(), data.image.end() - 1) {}

  /// One of the file's tables, which is made if it is missing.
  Tree& table(std::string_view name);
  std::vector<Tree>& layers(size_t network);
  Tree& first_of_type(size_t network, const std::string& type);
  /// The sides of the images as the network gets them, divided by `divisor`.
  Shape sides_over(int64_t divisor) const;

  /// Sets data.mean and data.std to those of the data.
  void normalise();
  /// Fits a network that ends in a head: it normalises, sizes its patches, and has each spectral
  /// pool halve the image.
  void fit_backbone();
  /// Crops the images for a network that halves them so often, and doubles them again.
  void crop_to_multiple(int64_t multiple);
  /// Makes the network give images with the channels and the range of the data.
  void end_in_images(size_t network);

 private:
  /// Gives a layer of patches their size, and crops what they leave over.
  void fit_patches(Tree& layer);

  Tree& job_;
  const TemplateData& data_;
  Shape sides_;
};

/// The [task] table, and the names of the tables under [networks].
struct TaskKeys : Section {
  std::vector<std::string> networks;

  bool has_network(const char* name) const { return is_among(name, networks); }
};

/// Builds a task's programs into one graph. A network is named by its index in TaskSpec::networks.
class TaskBuilder {
 public:
  TaskBuilder(Graph& own_graph, JobSpec& own_job, const DataShape& shape,
              const FeatureNetwork* classifier = nullptr);

  Graph& graph;
  JobSpec& job;
  const DataShape& data;
  const FeatureNetwork* features;  ///< Null unless the job has task.features.
  int64_t label_limit = 0;         ///< Becomes Model::classes.

  /// The [task] table. Reading a key here fills in a default that depends on the data or a network.
  Section keys() { return job.section("task"); }
  const Network& network(size_t index) const { return *networks_.at(index); }

  Builder new_builder(Mode mode) { return {graph, mode, job.train.seed}; }
  /// Feeds the batch's images, augmented and normalised.
  ValueId images(Builder& builder) { return add_images(builder, job, data); }

  /// Makes the builder name and train its next variables as those of the network.
  void use(Builder& builder, size_t network);
  /// Appends a pass through the network, which the builder must be using.
  NetworkOutput apply(Builder& builder, size_t network, const NetworkInputs& inputs,
                      NetworkSetting setting = {});
  /// Does both, for a network with one input.
  NetworkOutput run(Builder& builder, size_t network, ValueId input,
                    const NetworkSetting& setting = {});

  /// Throws JobError at the network's end.
  template <class... Args>
  void refuse_output(size_t network, fmt::format_string<const Args&...> problem,
                     const Args&... args) {
    networks_[network]->refuse_output(prefix_of(network), fmt::format(problem, args...));
  }

  /// Ends the builder as a phase that trains `networks`, which share an optimizer, on the sum over
  /// the batch of `weight` * `loss`. A `weight_limit` above 0 clamps their weights.
  void minimise(Builder& builder, ValueId loss, double weight, const std::vector<size_t>& networks,
                double weight_limit = 0);
  /// In training, minimises the mean of `loss` over the batch for all networks that no phase trains
  /// yet. In evaluation, ends the builder as the eval program.
  void finish(Builder& builder, ValueId loss, double terms_per_sample = 1);

 private:
  /// The names of a network's layers start with "name." if the job has several networks.
  std::string prefix_of(size_t network) const;
  /// Applies no_decay and layer_decay to networks that share an optimizer. Each leads into the
  /// next.
  void group_parameters_of(const std::vector<size_t>& networks);

  std::vector<std::unique_ptr<Network>> networks_;
  std::set<size_t> listed_;
  std::set<size_t> trained_;
};

struct TaskType {
  /// Those of [task], beside `type` and `average`. "features" is read for it.
  std::vector<std::string> keys;
  /// Checks its keys and fills in their defaults, which the resolved job keeps in that order.
  TaskSpec (*read)(TaskKeys& keys);
  /// Adds the phases of a step in training, and else the eval program.
  void (*build)(TaskBuilder& task, Mode mode);
  /// Returns the prediction, in the form that read() has named. Null if there is none.
  ValueId (*predict)(TaskBuilder& task, Builder& builder) = nullptr;
  /// Builds the program of `convoy sample`. Null if there is nothing to draw.
  void (*sample)(TaskBuilder& task, Builder& builder) = nullptr;
  /// Fits a template to a dataset, beyond its batch and head. It is not called with `--init`.
  void (*fit_template)(TemplateDraft& draft) = nullptr;
  /// Completes the job's TaskSpec once its networks have been read, and before its data is.
  void (*bind)(JobSpec& job) = nullptr;
  /// Says what to do in place of predicting or sampling, for a task that does neither.
  const char* other_use = nullptr;
  /// Returns the next token's logits at each position of a window of tokens, which it feeds. Null
  /// for a task that reads no text.
  ValueId (*score_text)(TaskBuilder& task, Builder& builder) = nullptr;
};

constexpr const char* default_task = "classify";

const std::map<std::string, TaskType>& task_types();

/// Reads [task]. Paths in it are relative to `folder`.
TaskSpec read_task(TaskKeys keys, const Path& folder);

/// The shape of one sample of `value`, as in "28x28x1".
std::string format_sample_of(const Builder& builder, ValueId value);

/// The sum over the micro-batch of each sample's mean loss. Without `targets`, each is `target`.
ValueId add_mean_loss(Builder& builder, ops::PointLossKind kind, ValueId x, ValueId targets,
                      float target = 0, float delta = 1);

/// Reads `loss` as l1, l2, huber with its `delta`, or bce, for the two functions below. Returns
/// whether it is bce, whose targets must lie from 0 to 1.
bool read_point_loss(Section& keys, const char* fallback);

/// What a network's output stands for. With bce, that is the sigmoid of its logits.
ValueId prediction_of(Builder& builder, TaskBuilder& task, const NetworkOutput& output);

struct Comparison {
  ValueId loss;  ///< As add_mean_loss() gives it.
  ValueId prediction;
};
Comparison compare(Builder& builder, TaskBuilder& task, const NetworkOutput& output,
                   ValueId targets);

}  // namespace convoy
