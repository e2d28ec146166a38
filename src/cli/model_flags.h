// The flags of the commands that use a trained model.
#pragma once

#include "arguments.h"
#include "convoy/session/model_options.h"

namespace convoy::cli {

Option checkpoint_flag();

/// `own`, then --checkpoint, --job and --set.
std::vector<Option> model_flags(std::vector<Option> own);
ModelOptions read_model_options(const Arguments& arguments, const Path& source);

/// `own`, then --device and --threads.
std::vector<Option> device_flags(std::vector<Option> own);
DeviceOptions read_device_options(const Arguments& arguments);

/// " with the weights of step 40", or nothing for a file from another tool.
std::string step_phrase(const UsedWeights& weights);

}  // namespace convoy::cli
