// The op of a custom layer.
#pragma once

#include "convoy/device/compiled_functor.h"
#include "convoy/graph/op.h"

namespace convoy::ops {

/// Makes the functor's kernels known to the engines, under names that start with the layer's type.
void add_functor_kernels(const std::string& type, const CompiledFunctor& compiled);

/// (inputs of one shape..., parameters [channels]...) -> y. `bytes` is the functor itself, with the
/// layer's options in it.
OpPtr functor(const std::string& type, const CompiledFunctor& compiled,
              std::vector<std::byte> bytes);
bool is_functor(const Op& op);

}  // namespace convoy::ops
