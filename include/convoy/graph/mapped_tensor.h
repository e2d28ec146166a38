#pragma once

#include <cstddef>

#include "convoy/base/shape.h"

namespace convoy {

/// A variable's values in a mapped file: in PyTorch's order, and aligned to their type.
struct MappedTensor {
  const std::byte* values = nullptr;
  DType type = DType::f32;  ///< Or f16 or bf16; or u8 for signed bytes with a scale for each row.
  const std::byte* scales = nullptr;
};

}  // namespace convoy
