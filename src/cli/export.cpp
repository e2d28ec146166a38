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
                    .format = lowercase(arguments.text_or("format", "safetensors")),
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
          .options = {{"output,o", "PATH", "the .safetensors file or the folder to write"},
                      {"format", "NAME",
                       "safetensors (the default), or huggingface for a transformer's folder"},
                      {"precision", "NAME",
                       "fp32 (the default), fp16, int8 for a file, or bf16 for a folder"},
                      checkpoint_flag(),
                      {"force", "", "replace the output even if convoy did not write it"}},
          .run = run_export};
}

}  // namespace convoy::cli
