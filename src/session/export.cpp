#include "convoy/session/export.h"

#include "convoy/io/output_names.h"
#include "convoy/session/trained.h"
#include "convoy/weights/weight_file.h"

namespace convoy {
namespace {

void check_export_name(const Path& output, const WeightFile& weights, bool force) {
  std::error_code absent;
  if (std::filesystem::equivalent(output, weights.path(), absent)) {
    throw InputError("{} is the model itself; choose another name", output);
  }
  if (std::filesystem::equivalent(output, weights.base(), absent) ||
      (std::filesystem::exists(output) &&
       std::filesystem::equivalent(std::filesystem::absolute(output).parent_path(), weights.base(),
                                   absent))) {
    throw InputError("the run takes its frozen weights from {}; choose another name than {}",
                     weights.base(), output);
  }
  if (std::filesystem::is_directory(output) || !output.has_filename()) {
    throw InputError("{} is a folder; give a file, such as {}", output,
                     output / "model.safetensors");
  }
  if (std::filesystem::exists(output) && !is_export(output) && !force) {
    throw InputError("{} exists and is not an earlier export; choose another name, or pass --force",
                     output);
  }
  require_suffix(output, {".safetensors", ".st"}, "safetensors");
}

}  // namespace

ExportResult export_model(const ExportOptions& options) {
  const std::string& precision = options.precision;
  if (precision != "fp32" && precision != "fp16" && precision != "int8") {
    throw InputError("--precision must be fp32, fp16 or int8, found '{}'", precision);
  }
  const WeightFile weights(choose_checkpoint(options.source, options.checkpoint));
  const CheckpointHeader& header = weights.header();
  if (header.job.empty() || weights.precision() != "fp32") {
    throw InputError("{} is {}; give a run folder, a checkpoint or an export in fp32",
                     weights.path(),
                     header.job.empty() ? "not from a convoy run" : "already rounded");
  }
  check_export_name(options.output, weights, options.force);
  export_weights(weights, options.output, precision);
  return {.file = options.output,
          .model = weights.path(),
          .step = header.step,
          .tensors = std::ssize(weights.shapes()),
          .precision = precision,
          .bytes = static_cast<int64_t>(std::filesystem::file_size(options.output)),
          .weights_hash = header.weights_hash};
}

}  // namespace convoy
