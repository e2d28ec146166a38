#include "commands.h"
#include "convoy/run/folder.h"
#include "convoy/runtime/checkpoint.h"
#include "trained.h"

namespace convoy::cli {
namespace {

void run_export(const Arguments& arguments) {
  const Path checkpoint =
      choose_checkpoint(arguments.operand(), arguments.text_or("checkpoint", ""));
  const Path output = arguments.text("output");
  if (std::filesystem::exists(output) && !is_export(output) && !arguments.has("force")) {
    throw InputError(cat(output, " exists and is not an earlier export; choose another name, or",
                         " pass --force"));
  }
  const int64_t tensors = export_weights(checkpoint, output);
  const CheckpointHeader header = read_checkpoint_header(checkpoint);
  arguments.print(
      Tree::table({{"file", output.string()},
                   {"step", header.step},
                   {"tensors", tensors},
                   {"weights_hash", header.weights_hash}}),
      cat("wrote ", count_of(tensors, "tensor"), " of step ", header.step, " to ", output, '\n'));
}

}  // namespace

Command export_command() {
  return {.name = "export",
          .operand = "RUN",
          .summary = "Write a run's weights as safetensors, for PyTorch or train.init",
          .example = "convoy export runs/fashion -o fashion.safetensors",
          .options = {{"output,o", "FILE", "the file to write"},
                      checkpoint_option(),
                      {"force", "", "replace the output even if convoy did not write it"}},
          .run = run_export};
}

}  // namespace convoy::cli
