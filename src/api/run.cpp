#include "convoy/cli/run.h"

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/convoy.h"

namespace convoy {

int run(int argc, char** argv, const std::vector<AnyCustomLayer>& layers) {
  try {
    for (const AnyCustomLayer& layer : layers) add_custom_layer(layer.definition_);
  } catch (const Error& error) {
    log_error(error.what());
    return static_cast<int>(error.status());
  }
  return cli::run_program(argc, argv);
}

}  // namespace convoy
