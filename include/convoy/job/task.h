// The [task] table. docs/job-reference.md describes every key.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"

namespace convoy {

struct ClassSpec {
  std::vector<double> weights;  ///< Empty: none, or balanced.
  bool balanced = false;
  double label_smoothing = 0;
  bool multi_label = false;
  int64_t top_k = 0;
  std::optional<int64_t> ignore_index;

  bool is_weighted() const { return balanced || !weights.empty(); }
};

struct AdversarySpec {
  std::string loss;
  double clip = 0;  ///< Of the discriminator's weights; 0 for none.
  int64_t critic_steps = 1;
  double weight = 1;  ///< Beside a reconstruction loss.
};

/// The classifier in whose features sets of images are compared.
struct FeatureSpec {
  Path weights;       ///< A run folder, a checkpoint or a safetensors file.
  Path job;           ///< Empty: the one that the weights hold.
  std::string layer;  ///< Empty: what the last dense layer reads.
  Shape size;         ///< To scale images to; empty for their own.
  std::string origin;
};

struct CaptionSpec {
  int64_t units = 0;
  int64_t words = 0;
  int64_t buckets = 0;
  std::string before;  ///< Empty: the first layer that enlarges its input.
};

/// Only the keys of the chosen type are filled in. Those whose defaults follow from the data or the
/// networks are read while the model is built.
struct TaskSpec {
  std::string type;
  std::string loss;  ///< Between a prediction and its target.
  ClassSpec classes;
  std::optional<AdversarySpec> adversary;
  std::optional<FeatureSpec> features;
  std::optional<CaptionSpec> captions;
  double beta = 1;
  bool conditional = false;
  double average = 0;
  int64_t sequence_length = 0;
  bool carry_state = false;
};

}  // namespace convoy
