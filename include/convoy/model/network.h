// A network as tasks see it: a function from named inputs to an output, however it was written
// down.
#pragma once

#include "convoy/model/builder.h"

namespace convoy {

/// The values of "input" and of the network's side inputs, by name.
using NetworkInputs = std::map<std::string, ValueId>;

/// What a task tells a network beside its inputs.
struct NetworkSetting {
  size_t image_axes = 2;         ///< For a layer that makes an image of a flat vector.
  int64_t vocabulary = 0;        ///< For embeddings and the last layer; 0 where there is none.
  bool ends_in_softmax = false;  ///< A last dense layer may then be cut into tiles.
  bool is_causal = false;        ///< No place in a sequence may depend on the places after it.
  bool scores_classes = false;   ///< The task takes a softmax over the output's last axis.
  bool gives_posterior = false;  ///< The output holds means, and then log-variances.
};

struct NetworkOutput {
  ValueId value = no_value;
  /// The input of a final sigmoid, since losses are exact only on that. Without one it is `value`.
  ValueId logits = no_value;
  std::string last_type;  ///< Of the layer or op that gives `value`, such as "tanh".
};

/// A layer, with the name that its variables start with.
struct NamedLayer {
  std::string name;
  std::string stage;
  std::string type;
};

/// Its functions throw JobError, with the place in the job file that is at fault.
class Network {
 public:
  virtual ~Network() = default;

  /// Appends a pass through the network to the builder's program. Builder::use says how its
  /// variables are named and trained.
  virtual NetworkOutput apply(Builder& builder, const NetworkInputs& inputs,
                              const NetworkSetting& setting) = 0;

  /// Appends a pass that ends with the named layer, or if the name is empty with what the network's
  /// head reads. Where there is no such layer it throws an InputError that names no place.
  virtual ValueId features(Builder& builder, const NetworkInputs& inputs,
                           const std::string& layer) = 0;

  virtual bool has_layer(const std::string& name) const = 0;

  /// Its layers from the input to the head, without Builder::use's prefix. Those without parameters
  /// may be left out.
  virtual std::vector<NamedLayer> layers() const = 0;

  /// The length of the flat vectors that it takes, where it does not adapt to any.
  virtual std::optional<int64_t> input_width() const { return std::nullopt; }

  /// Blames the network's end for an output that the task cannot use. `prefix` is that of its
  /// names.
  virtual void refuse_output(const std::string& prefix, const std::string& problem) = 0;
};

/// The network writes its layers' defaults into `spec`, which must outlive it.
std::unique_ptr<Network> open_network(NetworkSpec& spec);

}  // namespace convoy
