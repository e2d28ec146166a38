// The layer types that job files can name.
#pragma once

#include "convoy/job/section.h"
#include "convoy/model/builder.h"

namespace convoy {

/// One layer, while it is built.
struct Layer {
  Builder& builder;
  Section keys;
  std::string name;
  ValueIds inputs;

  Shape input_shape() const { return builder.program().type(inputs[0]).shape; }
};

struct LayerType {
  std::string name;
  std::vector<std::string> keys;  ///< Beside type, name and from.
  ValueId (*build)(Layer&);
  bool joins = false;  ///< It reads two or more layers, not one.
};

const std::vector<LayerType>& layer_types();

}  // namespace convoy
