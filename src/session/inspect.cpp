#include "convoy/session/inspect.h"

#include "convoy/convert/convert.h"

namespace convoy {

InspectResult inspect(const InspectOptions& options) {
  const auto& [location, grid] = options;
  if (is_among(location.file.extension(), {".pt2", ".pt", ".pth"})) {
    if (!grid.empty()) throw InputError("{} is a module; --grid needs a dataset", location.file);
    return describe_module(location.file);
  }
  if (is_checkpoint_file(location.file)) {
    if (!grid.empty())
      throw InputError("{} is a checkpoint; --grid needs a dataset", location.file);
    return describe_checkpoint(location.file);
  }
  DatasetDescription description = describe_dataset(location);
  if (grid.empty()) return description;
  // A slip of the hand must not replace a dataset with a picture.
  if (lowercase(grid.extension().string()) != ".png") {
    throw InputError("--grid writes a PNG picture, so the name {} must end in .png", grid);
  }
  write_grid(location, grid);
  return description;
}

}  // namespace convoy
