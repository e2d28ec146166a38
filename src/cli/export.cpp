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
                    .format = lowercase(arguments.text_or("format")),
                    .precision = lowercase(arguments.text_or("precision", "fp32")),
                    .force = arguments.has("force")});
  arguments.print(
      to_tree(result),
      fmt::format(
          "wrote {} of {} to {}: {} in {}\n", count_of(result.tensors, "tensor"),
          result.folds > 0 ? count_of(result.folds, "fold") : fmt::format("step {}", result.step),
          result.file, format_bytes(result.bytes), result.precision));
}

}  // namespace

Command export_command() {
  return {
      .name = "export",
      .operand = "RUN",
      .summary = "Write a run's weights as safetensors, or its whole model as ONNX",
      .example = "convoy export runs/fashion -o fashion.safetensors",
      .options = {{"output,o", "PATH", "the .safetensors or .onnx file, or the folder, to write"},
                  {"format", "NAME",
                   "safetensors or onnx (by default as -o ends), or huggingface for a folder"},
                  {"precision", "NAME",
                   "fp32 (the default), fp16, int8 for safetensors, or bf16 for a folder"},
                  checkpoint_flag(),
                  {"force", "", "replace the output even if convoy did not write it"}},
      .run = run_export};
}

}  // namespace convoy::cli
