#include "convoy/session/inspect.h"
#include "commands.h"
#include "flags.h"

namespace convoy::cli {
namespace {

std::string format_description(const CheckpointDescription& checkpoint) {
  std::string text =
      fmt::format("{}: a checkpoint after step {}, checksum correct\nweights_hash: {}\n",
                  checkpoint.file, checkpoint.header.step, checkpoint.header.weights_hash);
  if (!checkpoint.base.empty()) {
    text += fmt::format("base: {}, with {}, hashes correct\n", checkpoint.base,
                        count_of(checkpoint.base_tensors, "frozen tensor"));
  }
  for (const auto& [name, shape] : checkpoint.tensors) {
    text += fmt::format("  {}  {}\n", name, format_shape(shape));
  }
  return text;
}

void run_inspect(const Arguments& arguments) {
  const InspectOptions options{
      location_in(arguments, arguments.operand(), arguments.text_or("split")),
      arguments.text_or("grid")};
  const InspectResult result = inspect(options);
  std::visit([&](const auto& found) { arguments.print(to_tree(found), format_description(found)); },
             result);
  const auto* module = std::get_if<ModuleDescription>(&result);
  if (module != nullptr && module->failure) std::rethrow_exception(module->failure);
}

}  // namespace

Command inspect_command() {
  return {.name = "inspect",
          .operand = "FILE",
          .summary = "Describe a dataset, a checkpoint or a PyTorch module",
          .example = "convoy inspect datasets/fashion.h5 --grid fashion.png",
          .options = with_array_options(
              {{"grid", "FILE", "also write a PNG of some images, a row per class"},
               {"split", "NAME", "only this split"}}),
          .run = run_inspect};
}

}  // namespace convoy::cli
