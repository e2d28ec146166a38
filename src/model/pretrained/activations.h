// The activations of config.json, and the layers that compute them.
#pragma once

#include "convoy/base/tree.h"

namespace convoy {

/// A table from config.json's names to layers. Of two names for one layer, the usual one is first.
inline Tree huggingface_activations() {
  const auto gelu = [](const char* form) {
    return Tree::table({{"type", "gelu"}, {"approximate", form}});
  };
  const Tree silu = Tree::table({{"type", "silu"}});
  return Tree::table({{"gelu", gelu("none")},
                      {"gelu_new", gelu("tanh")},
                      {"gelu_pytorch_tanh", gelu("tanh")},
                      {"silu", silu},
                      {"swish", silu},
                      {"relu", Tree::table({{"type", "relu"}})}});
}

}  // namespace convoy
