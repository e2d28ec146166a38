// What PyTorch calls the layers and their arguments, where job files call them otherwise.
#pragma once

#include "convoy/job/section.h"

namespace convoy {

/// The job file's key for an argument of PyTorch's layer: "kernel" for a conv's "kernel_size". Any
/// other key is returned as it is.
std::string own_key(const std::string& type, const std::string& key);

/// Renames a layer's keys by own_key(), and removes the arguments that have one possible value
/// here, such as `ceil_mode = false`. Throws JobError for another value, or a key under two names.
void adopt_pytorch_arguments(Section& layer, const std::string& type);

/// The argument that gives the channels or features of the layer's input, such as "in_channels".
/// Empty where it has none.
std::string input_size_key(const std::string& type);

/// The layer type that does the work of PyTorch's class: "max_pool" for "maxpool2d". Any other
/// name is returned as it is.
std::string own_layer_type(const std::string& name);

}  // namespace convoy
