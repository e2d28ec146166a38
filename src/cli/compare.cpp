#include "convoy/session/compare.h"
#include <cmath>
#include "commands.h"
#include "convoy/eval/quality/distances.h"
#include "convoy/eval/quality/image_quality.h"
#include "convoy/session/session.h"
#include "flags.h"

namespace convoy::cli {
namespace {

std::string format_comparison(const ImageScores& scores) {
  Rows rows;
  for (const QualityMeasure& measure : quality_measures()) {
    const double score = scores.at(rows.size());
    const bool is_psnr = !measure.needs_luma;
    std::string text = is_psnr ? fmt::format("{:.2f} dB", score) : fmt::format("{:.4f}", score);
    if (std::isnan(score))
      text = fmt::format("undefined: it needs {} pixels a side", measure.least_side);
    rows.push_back({measure.name, text});
  }
  return format_table(rows, "ll");
}

std::string format_comparison(const FolderScores& folder) {
  return fmt::format("Means over {}:\n{}", count_of(std::ssize(folder.pairs), "pair"),
                     format_comparison(folder.means));
}

std::string format_comparison(const SetDistances& sets) {
  return fmt::format(
      "frechet_distance  {:.4f}\n"
      "kernel_distance   {:.4f}\n"
      "Between {} and {} images, in {} features of {};\n"
      "{}.\n",
      sets.frechet, sets.kernel, sets.references, sets.images, sets.width, sets.classifier,
      distances_caveat);
}

std::optional<FeatureSpec> read_features(const Arguments& arguments) {
  if (!arguments.has("features")) {
    for (const char* name : {"job", "layer", "size", "device", "threads"}) {
      if (arguments.has(name)) throw InputError("--{} goes with --features; drop it", name);
    }
    return std::nullopt;
  }
  FeatureSpec spec{.weights = arguments.text("features"),
                   .job = arguments.text_or("job"),
                   .layer = arguments.text_or("layer"),
                   .origin = "--features"};
  if (arguments.has("size")) spec.size = {arguments.integer("size", 1, 4096, 0)};
  return spec;
}

void run_compare(const Arguments& arguments, Session& session) {
  const std::vector<std::string>& paths = arguments.operands(2);
  const CompareResult result = compare(
      session, {paths[0], paths[1], read_features(arguments), read_device_options(arguments)});
  if (!session.is_first()) return;
  arguments.print(to_tree(result),
                  std::visit([](const auto& each) { return format_comparison(each); }, result));
}

}  // namespace

Command compare_command() {
  return {.name = "compare",
          .operand = "REFERENCE IMAGE",
          .summary = "Score an image against its reference, or a folder against another",
          .example = "convoy compare original.png restored.png",
          .options = device_flags(
              {{"features", "RUN",
                "compare two folders as whole sets, by the features that this classifier finds"},
               {"job", "FILE", "the classifier's job, for weights that convoy did not train"},
               {"layer", "NAME",
                "the layer whose output is the features (default: the last dense layer's input)"},
               {"size", "N", "scale the images to this size for the classifier"}}),
          .run_on_ranks = run_compare};
}

}  // namespace convoy::cli
