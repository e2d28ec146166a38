// A custom layer, with its functor's type erased. Not public API.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "convoy/device/compiled_functor.h"

namespace convoy {

struct LayerDefinition {
  struct Option {
    std::string key;
    size_t offset;  ///< Of its member in the functor.
    std::variant<float, int, bool> fallback;
    double lowest = 0;
    double highest = 0;
  };

  struct Parameter {
    std::string name;
    double start;
  };

  std::string type;
  const CompiledFunctor* compiled;
  std::vector<std::byte> functor;  ///< As it is constructed.
  std::vector<Option> options;
  std::vector<Parameter> parameters;
};

/// Lets jobs name it. Throws InputError for a definition that cannot work.
void add_custom_layer(const LayerDefinition& definition);

}  // namespace convoy
