// What a job's task asks of the rest of the program. The task's type fills this in, in its file
// under src/model/tasks, so that no other module has to know a task by its name.
#pragma once

#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"
#include "convoy/data/row_content.h"

namespace convoy {

/// The classifier in whose features sets of images are compared.
struct FeatureSpec {
  Path weights;       ///< A run folder, a checkpoint or a safetensors file.
  Path job;           ///< If empty, the weights hold their job.
  std::string layer;  ///< If empty, the features are what the last dense layer reads.
  Shape size;         ///< Images are scaled to this size, unless it is empty.
  std::string origin;
};

/// An input of a network beside the one named "input": a vector for each sample, such as its label.
/// Layers may name it in their `from`. If none does, it is joined to the channels of "input".
struct SideInput {
  std::string name;
  bool skips_encoder = false;  ///< It is joined where the network starts to enlarge its input.
  std::string before;          ///< The job may name a layer, to whose input it is then joined.
  std::string origin;          ///< Where the job file does that.
};

/// One of the tables under [networks] that a task needs.
struct NetworkRole {
  std::string name;
  std::vector<SideInput> side_inputs;
};

/// What a network predicts, and the metrics that `convoy predict` reports of each prediction.
enum class PredictionKind {
  none,
  one_class,    ///< Logits. The metrics are the classes' probabilities, which add up to 1.
  any_classes,  ///< Logits. The metrics are the probabilities of each class on its own.
  mask,         ///< Logits at each position. The metrics are each class's share of the positions.
  values,       ///< The metrics are the values themselves. With positions, they count as a map.
  map,          ///< There is a value at each position, and the one metric is their mean.
  picture       ///< It runs from 0 to 1. The metrics compare it with the input, as PSNR does.
};

struct TaskSpec {
  std::string type;
  std::vector<NetworkRole> networks = {{.name = "model"}};
  bool has_optimizer_per_network = false;

  RowContent content = {.kind = RowContent::Kind::nothing};
  bool makes_images = false;    ///< Its networks give images like those of the data.
  int64_t sequence_length = 0;  ///< Above 0 for a task that reads text, in windows of this length.
  bool carry_state = false;     ///< Each row of a batch goes on where it stopped the step before.
  /// Above 0 for a task that takes any kind of data. It reads a text in windows of this length.
  int64_t length_of_text = 0;

  std::string default_metric = "loss";  ///< For train.select_by.
  PredictionKind prediction = PredictionKind::none;
  std::string scored_part;  ///< What a picture's scores cover, if not all of it: "holes".

  std::vector<std::string> data_keys;        ///< The keys of [task] that change the rows it reads.
  std::vector<std::string> evaluation_keys;  ///< Those that leave the trained weights as they are.
  std::optional<FeatureSpec> features;

  bool reads_text() const { return sequence_length > 0; }
  bool predicts_classes() const {
    return prediction > PredictionKind::none && prediction <= PredictionKind::mask;
  }
};

}  // namespace convoy
