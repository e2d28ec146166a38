#include "convoy/session/export.h"

#include "convoy/io/output_names.h"
#include "convoy/session/trained.h"
#include "convoy/weights/huggingface.h"
#include "convoy/weights/weight_file.h"
#include "export_huggingface.h"
#include "export_modules.h"
#include "export_onnx.h"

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
    throw InputError("{} is a folder; give a file, such as {}, or --format huggingface", output,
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
  const bool is_named_onnx = lowercase(options.output.extension().string()) == ".onnx";
  if (options.format == "onnx" || (options.format.empty() && is_named_onnx)) {
    return export_onnx(options);
  }
  const std::string& precision = options.precision;
  const bool is_folder = options.format == "huggingface";
  if (!is_folder && !is_among(options.format, {"safetensors", ""})) {
    throw InputError("--format must be safetensors, huggingface or onnx, found '{}'",
                     options.format);
  }
  if (const char* third = is_folder ? "bf16" : "int8";
      !is_among(precision, {"fp32", "fp16", third})) {
    throw InputError("--precision must be fp32, fp16 or {}, found '{}'", third, precision);
  }
  const WeightFile weights(choose_checkpoint(options.source, options.checkpoint));
  const CheckpointHeader& header = weights.header();
  if (header.job.empty() || weights.precision() != "fp32") {
    throw InputError("{} is {}; give a run folder, a checkpoint or an export in fp32",
                     weights.path(),
                     header.job.empty() ? "not from a convoy run" : "already rounded");
  }
  ExportResult result{.file = options.output,
                      .model = weights.path(),
                      .step = header.step,
                      .tensors = std::ssize(weights.shapes()),
                      .precision = precision,
                      .weights_hash = header.weights_hash};
  if (is_folder) {
    result.tensors = export_huggingface(weights, options);
  } else {
    check_export_name(options.output, weights, options.force);
    const ExportContent content = content_of_export(weights);
    result.tensors = std::ssize(content.tensors);
    export_weights(weights, content, options.output, precision);
  }
  const Path file = is_folder ? options.output / whole_weights_file : options.output;
  result.bytes = static_cast<int64_t>(std::filesystem::file_size(file));
  return result;
}

}  // namespace convoy
