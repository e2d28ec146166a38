// From a list of layers to nodes.
#pragma once

#include "convoy/model/builder.h"

namespace convoy {

/// What a task tells a network's layers.
struct NetworkSetting {
  size_t image_axes = 2;   ///< For a layer that makes an image of a flat vector.
  int64_t vocabulary = 0;  ///< For embeddings and the last layer; 0 where there is none.
  int last_layer = -1;     ///< To end with; negative for the network's own.
  int joining_layer = -1;  ///< Its input gets the channels of `joined`, at each position.
  ValueId joined = no_value;
  bool ends_in_softmax = false;  ///< A last dense layer may then be cut into tiles.
};

struct NetworkOutput {
  ValueId value = no_value;
  /// What a final sigmoid reads, since losses are exact only on that. Else the same.
  ValueId logits = no_value;
};

/// Appends the network. Throws InputError with the layer's place in the file.
NetworkOutput add_network(Builder& builder, NetworkSpec& network, ValueId input,
                          const NetworkSetting& setting = {});

/// `x` with the channels of `vector`[sample, channel] added at each position.
ValueId join_vector(Builder& builder, ValueId x, ValueId vector);

/// `x` scaled to `size`, one extent for each spatial axis.
ValueId add_resize(Builder& builder, ValueId x, const Shape& size, bool linear);

}  // namespace convoy
