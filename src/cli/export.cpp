#include "commands.h"
#include "convoy/run/folder.h"
#include "convoy/runtime/checkpoint.h"

namespace convoy::cli {
namespace {

Path choose_checkpoint(const Arguments& arguments) {
  Path source = arguments.operand();
  if (std::filesystem::is_regular_file(source) && !arguments.has("checkpoint")) return source;
  const RunFolder folder(source);
  const std::vector<int64_t> steps = folder.checkpoint_steps();
  if (steps.empty()) {
    throw InputError(
        cat("found no checkpoints in ", source, "; give a run folder, such as runs/fashion"));
  }
  const std::string wanted = arguments.has("checkpoint") ? arguments.text("checkpoint") : "last";
  if (wanted == "last") return folder.checkpoint_path(steps.back());
  std::vector<std::string> choices{"last"};
  const int64_t best = folder.read_summary().get("best").integer_or("step", 0);
  if (best > 0) choices.emplace_back("best");
  for (const int64_t step : steps) {
    if (wanted == cat(step) || (wanted == "best" && step == best))
      return folder.checkpoint_path(step);
    choices.push_back(cat(step));
  }
  throw InputError(
      cat(source, " has no checkpoint '", wanted, "'; choose one of: ", join(choices)));
}

void run_export(const Arguments& arguments) {
  const Path checkpoint = choose_checkpoint(arguments);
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
                      {"checkpoint", "WHICH", "last (the default), best, or a step"},
                      {"force", "", "replace the output even if convoy did not write it"}},
          .run = run_export};
}

}  // namespace convoy::cli
