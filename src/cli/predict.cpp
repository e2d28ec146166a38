#include "convoy/session/predict.h"
#include <utility>
#include "commands.h"
#include "convoy/base/heap.h"
#include "convoy/base/units.h"
#include "convoy/exec/metrics.h"
#include "convoy/session/session.h"
#include "flags.h"

namespace convoy::cli {
namespace {

/// Prints each prediction as it is made. With --json they open the result's object, a line each.
struct PredictionPrinter {
  void operator()(const std::string& input, const PredictionForm& form,
                  const Prediction& prediction) {
    if (!is_json)
      return print_text(fmt::format("{}: {}\n", printable(input), as_text(form, prediction)));
    const char* before = std::exchange(has_begun, true) ? "," : "{\n  \"predictions\": [";
    print_text(fmt::format("{}\n    {}", before, to_json(as_tree(input, form, prediction))));
  }

  std::string as_text(const PredictionForm& form, const Prediction& prediction) const {
    const std::vector<std::string>& names = form.metric_names;
    std::vector<std::string> parts;
    for (const int32_t c : best_classes(prediction, form.has_classes() ? top : 0)) {
      parts.push_back(
          fmt::format("{} ({:.1f}%)", printable(names[c]), 100 * prediction.metrics[c]));
    }
    for (size_t i = 0; !form.has_classes() && i < names.size(); ++i) {
      parts.push_back(
          fmt::format("{} {}", printable(names[i]), format_metric(prediction.metrics[i])));
    }
    return join(parts);
  }

  Tree as_tree(const std::string& input, const PredictionForm& form,
               const Prediction& prediction) const {
    const std::vector<std::string>& names = form.metric_names;
    Tree entry = Tree::table({{"file", input}});
    if (!form.has_classes()) {
      for (size_t i = 0; i < names.size(); ++i) entry.set(names[i], prediction.metrics[i]);
      return entry;
    }
    Tree& classes = entry.set("classes", Tree::list());
    for (const int32_t c : best_classes(prediction, top)) {
      classes.push(Tree::table(
          {{"name", names[c]}, {"label", c}, {form.class_metric(), prediction.metrics[c]}}));
    }
    return entry;
  }

  bool is_json;
  int64_t top;
  bool has_begun = false;
};

std::string format_prediction_result(const PredictResult& result) {
  std::string text;
  if (!result.output.empty()) {
    text = fmt::format("wrote {} to {}{}\n", count_of(result.samples, "prediction"), result.output,
                       step_phrase(result.weights));
  }
  if (result.means.is(Tree::Kind::null)) return text;
  return fmt::format("{}mean{}: {}\n", text,
                     result.scored_part.empty() ? "" : " over the " + result.scored_part,
                     format_metrics(result.means));
}

void run_predict(const Arguments& arguments, Session& session) {
  const std::vector<std::string>& words = arguments.all_operands();
  if (words.size() < 2) arguments.operands(2);  // This refuses them, and shows the example.
  const bool prints_each = !arguments.has("output");
  const bool is_json = arguments.has("json");
  const PredictOptions options{.model = read_model_options(arguments, words[0]),
                               .device = read_device_options(arguments),
                               .inputs = {words.begin() + 1, words.end()},
                               .output = arguments.text_or("output"),
                               .top = arguments.integer("top", 1, 1'000'000'000, 0),
                               .classes = arguments.text_or("classes"),
                               .encoding = arguments.text_or("encoding"),
                               .size = read_size(arguments),
                               .batch = arguments.integer("batch", 1, 1'000'000, 0),
                               .skip_bad = arguments.has("skip-bad"),
                               .force = arguments.has("force"),
                               .shows_progress = !prints_each || is_json,
                               .layout = lowercase(arguments.text_or("layout"))};
  keep_heap_small();
  const PredictionPrinter printer{is_json, options.top > 0 ? options.top : 5};
  const PredictResult result = predict(session, options, prints_each ? printer : PredictionUse());
  if (!session.is_first()) return;
  if (prints_each && is_json) {
    return print_text(fmt::format("\n  ],{}\n", to_json(to_tree(result), true).substr(1)));
  }
  arguments.print(to_tree(result), format_prediction_result(result));
}

}  // namespace

Command predict_command() {
  return {
      .name = "predict",
      .operand = "MODEL INPUT...",
      .summary = "Run a model on images, volumes, folders of them, or FILE.h5:SPLIT",
      .example = "convoy predict runs/photos new-photos/ -o predictions.csv",
      .options = device_flags(model_flags(
          {{"output,o", "PATH",
            "a .csv, .h5 or .npy file, or a new folder that gets a mask or a PNG for each input"},
           {"top", "K", "list the K best classes (default: 5, and in CSV a column for each class)"},
           {"classes", "FILE", "the classes' names, one on each line"},
           {"encoding", "NAME", "the encoding of the --classes file, if it is not UTF-8"},
           {"size", "SIZE", "for weights from another tool: the size to scale images to"},
           {"layout", "AXES", "the input is one .npy of many samples, with axes such as nchw"},
           {"batch", "N", "samples in a micro-batch; more is faster, and takes more memory"},
           {"skip-bad", "", "go on without files that cannot be used"},
           {"force", "", "replace an existing output file"}})),
      .run_on_ranks = run_predict};
}

}  // namespace convoy::cli
