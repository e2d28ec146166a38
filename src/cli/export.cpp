#include "convoy/session/export.h"
#include "commands.h"
#include "convoy/base/units.h"
#include "flags.h"

namespace convoy::cli {
namespace {

void run_export(const Arguments& arguments) {
  const ExportResult result =
      export_model({.source = arguments.operand(),
                    .checkpoint = arguments.text_or("checkpoint"),
                    .output = arguments.text("output"),
                    .precision = lowercase(arguments.text_or("precision", "fp32")),
                    .force = arguments.has("force")});
  arguments.print(
      to_tree(result),
      fmt::format("wrote {} of step {} to {}: {} in {}\n", count_of(result.tensors, "tensor"),
                  result.step, result.file, format_bytes(result.bytes), result.precision));
}

}  // namespace

Command export_command() {
  return {.name = "export",
          .operand = "RUN",
          .summary = "Write a run's weights as safetensors, for predict, train.init or PyTorch",
          .example = "convoy export runs/fashion -o fashion.safetensors",
          .options = {{"output,o", "FILE", "the .safetensors file to write"},
                      {"precision", "NAME", "fp32 (the default), fp16 or int8"},
                      checkpoint_flag(),
                      {"force", "", "replace the output even if convoy did not write it"}},
          .run = run_export};
}

}  // namespace convoy::cli
