#include "convoy/weights/export.h"

#include "commands.h"
#include "convoy/base/units.h"
#include "convoy/session/output_names.h"
#include "convoy/session/trained.h"

namespace convoy::cli {
namespace {

std::string read_precision(const Arguments& arguments) {
  std::string precision = lowercase(arguments.text_or("precision", "fp32"));
  if (precision == "fp32" || precision == "fp16" || precision == "int8") return precision;
  throw InputError("--precision must be fp32, fp16 or int8, found '{}'", precision);
}

void run_export(const Arguments& arguments) {
  const std::string precision = read_precision(arguments);
  const WeightFile weights(
      choose_checkpoint(arguments.operand(), arguments.text_or("checkpoint", "")));
  const CheckpointHeader& header = weights.header();
  if (header.job.empty() || weights.precision() != "fp32") {
    throw InputError("{} is {}; give a run folder, a checkpoint or an export in fp32",
                     weights.path(),
                     header.job.empty() ? "not from a convoy run" : "already rounded");
  }
  const Path output = arguments.text("output");
  std::error_code absent;
  if (std::filesystem::equivalent(output, weights.path(), absent)) {
    throw InputError("{} is the model itself; choose another name", output);
  }
  if (std::filesystem::is_directory(output) || !output.has_filename()) {
    throw InputError("{} is a folder; give a file, such as {}", output,
                     output / "model.safetensors");
  }
  if (std::filesystem::exists(output) && !is_export(output) && !arguments.has("force")) {
    throw InputError("{} exists and is not an earlier export; choose another name, or pass --force",
                     output);
  }
  require_suffix(output, {".safetensors", ".st"}, "safetensors");
  export_weights(weights, output, precision);
  const auto bytes = static_cast<int64_t>(std::filesystem::file_size(output));
  const int64_t tensors = std::ssize(weights.shapes());
  arguments.print(Tree::table({{"file", output.string()},
                               {"model", weights.path().string()},
                               {"step", header.step},
                               {"tensors", tensors},
                               {"precision", precision},
                               {"bytes", bytes},
                               {"weights_hash", header.weights_hash}}),
                  fmt::format("wrote {} of step {} to {}: {} in {}\n", count_of(tensors, "tensor"),
                              header.step, output, format_bytes(bytes), precision));
}

}  // namespace

Command export_command() {
  return {.name = "export",
          .operand = "RUN",
          .summary = "Write a run's weights as safetensors, for predict, train.init or PyTorch",
          .example = "convoy export runs/fashion -o fashion.safetensors",
          .options = {{"output,o", "FILE", "the .safetensors file to write"},
                      {"precision", "NAME", "fp32 (the default), fp16 or int8"},
                      checkpoint_option(),
                      {"force", "", "replace the output even if convoy did not write it"}},
          .run = run_export};
}

}  // namespace convoy::cli
