// From a program to an ONNX model.
#pragma once

#include "convoy/graph/graph.h"
#include "convoy/onnx/model.h"

namespace convoy::onnx {

/// A value of the program, as an input or an output of the model.
struct Binding {
  std::string name;
  ValueId value = no_value;
  bool is_channels_first = false;  ///< The model has the value's last axis as its second.
  std::string description;
};

struct Signature {
  /// Each is a feed. The model takes integer pixels as floats from 0 to 1, and int32 as int64.
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;
};

/// Translates the nodes that the outputs need, for the program's own size of batch. The program
/// must be as it was built, without fusion or mixed precision. The variables become initializers
/// with their names, in PyTorch's order of axes.
///
/// Throws InputError, which lists all ops that have no translation, each with its layer.
Model translate(const Program& program, const std::vector<Variable>& variables,
                const Signature& signature);

/// Gives the model for one size of batch, or throws InputError if the network cannot have that.
using ModelForBatch = std::function<Model(int64_t batch)>;

struct BatchedModel {
  Model model;
  /// Above 0 if the network allows only this size. The model then loops over batches of it.
  int64_t inner_batch = 0;
};

/// A model that takes any number of samples along the first axis of its inputs. The network must
/// allow `known_batch`.
BatchedModel for_any_batch(const ModelForBatch& model_for, int64_t known_batch);

}  // namespace convoy::onnx
