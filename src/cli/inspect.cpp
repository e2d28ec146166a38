#include "array_options.h"
#include "commands.h"
#include "convoy/convert/convert.h"
#include "convoy/data/describe.h"
#include "convoy/weights/checkpoint.h"

namespace convoy::cli {
namespace {

std::string format_checkpoint(const Tree& description) {
  std::string text =
      fmt::format("{}: a checkpoint after step {}, checksum correct\nweights_hash: {}\n",
                  description.at("file").text(), description.at("step").integer(),
                  description.at("weights_hash").text());
  const Tree& tensors = description.at("tensors");
  for (const std::string& name : tensors.keys()) {
    Shape shape;
    for (const Tree& extent : tensors.at(name).items()) shape.push_back(extent.integer());
    text += fmt::format("  {}  {}\n", name, format_shape(shape));
  }
  return text;
}

/// A slip of the hand must not replace a dataset with a picture.
Path grid_path(const Arguments& arguments) {
  Path path = arguments.text("grid");
  if (lowercase(path.extension().string()) == ".png") return path;
  throw InputError("--grid writes a picture, and {} is no name for one; end it in .png", path);
}

void run_inspect(const Arguments& arguments) {
  const Path file = arguments.operand();
  if (is_checkpoint_file(file)) {
    if (arguments.has("grid")) throw InputError("{} is a checkpoint; --grid needs a dataset", file);
    const Tree description = describe_checkpoint(file);
    return arguments.print(description, format_checkpoint(description));
  }
  const DatasetLocation location = location_in(arguments, file, arguments.text_or("split", ""));
  const Tree description = describe_dataset(location);
  if (arguments.has("grid")) write_grid(location, grid_path(arguments));
  arguments.print(description, format_description(description));
}

}  // namespace

Command inspect_command() {
  return {.name = "inspect",
          .operand = "FILE",
          .summary = "Describe a dataset or a checkpoint",
          .example = "convoy inspect datasets/fashion.h5 --grid fashion.png",
          .options = with_array_options(
              {{"grid", "FILE", "also write a PNG of some images, a row per class"},
               {"split", "NAME", "only this split"}}),
          .run = run_inspect};
}

}  // namespace convoy::cli
