#include "convoy/session/sample.h"

#include <algorithm>

#include "convoy/eval/sampler.h"
#include "convoy/io/image/pictures.h"
#include "convoy/io/output_names.h"
#include "convoy/session/sources.h"
#include "convoy/session/trained.h"
#include "inference_rank.h"
#include "sample_text.h"

namespace convoy {
namespace {

constexpr int64_t most_grid_pixels = 100'000'000;

void refuse_text_options(const SampleOptions& options) {
  const std::pair<const char*, bool> flags[] = {
      {"--prompt", !options.prompt.empty()}, {"--temperature", options.temperature.has_value()},
      {"--top-k", options.top_k > 0},        {"--top-p", options.top_p.has_value()},
      {"--context", options.context > 0},    {"--scores", !options.scores.empty()}};
  for (const auto& [flag, is_given] : flags) {
    if (is_given) throw InputError("{} is for language models; drop it", flag);
  }
}

/// The label of the class with that name or number, or -1 if `typed` is empty.
int32_t label_of_class(const std::string& typed, const Graph& graph, const DatasetInfo& data) {
  if (typed.empty()) return -1;
  const int64_t classes = graph.scoring.conditions;
  if (classes == 0) throw InputError("--class needs a GAN with conditional = true; drop it");
  const auto named = std::ranges::find(data.classes, typed);
  if (named != data.classes.end()) return static_cast<int32_t>(named - data.classes.begin());
  const int64_t number = leading_integer(typed);
  if (!data.classes.empty() && typed != fmt::to_string(number)) {
    throw InputError("no class is named '{}'; {}", typed, suggest(typed, data.classes));
  }
  const bool is_number = typed.size() < 10 && is_digits(typed);
  if (is_number && number < classes) return static_cast<int32_t>(number);
  throw InputError("--class must be a whole number from 0 to {}, found '{}'", classes - 1, typed);
}

SampleResult sample_pictures(const SampleOptions& options, TrainedModel& model, const Rank& rank,
                             const DatasetInfo& train) {
  refuse_text_options(options);
  const JobSpec& job = model.job();
  const SampleRequest request{
      .count = options.count > 0 ? options.count : usual_grid(rank.graph).count,
      .seed = options.seed,
      .label = label_of_class(options.class_name, rank.graph, train)};
  std::unique_ptr<Dataset> rows;  // A program that draws from noise alone needs none.
  if (rank.graph.sample.reads(field::image))
    rows = open_held_out(job, job.data.eval.value_or(job.data.train), train);
  Sampler sampler(rank);
  const Path output = options.output.empty() ? Path(job.name + "-samples.png") : options.output;
  const int64_t count = sampler.count_for(request, rows.get());
  if (lowercase(output.extension().string()) == ".png") {
    const Picture shape = grid_shape(rank.graph, count);
    if (shape.height * shape.width > most_grid_pixels) {
      throw InputError(
          "a grid of so many samples would be too large; lower --count, or give -o a folder");
    }
    write_png(output, sampler.grid(request, rows.get()));
  } else {
    require_empty_folder(output, ".png");
    sampler.draw(request, rows.get(), [&](int64_t index, const std::vector<Picture>& panels) {
      // Among several panels, the second is the network's.
      write_png(numbered_png(output, index, request.count), panels[panels.size() > 1 ? 1 : 0]);
    });
  }
  return {model.used_weights(), count, options.seed, output};
}

}  // namespace

SampleResult sample(Session& session, const SampleOptions& options) {
  TrainedModel model(options.model);
  JobSpec& job = model.job();
  if (job.task.reads_text()) return sample_text(session, options, model);
  const ModelInputs inputs =
      model.inputs() ? model.inputs().value() : inputs_of(job.data.train, *open_training_data(job));
  Graph graph = build_sampler(job, inputs.shape(job));
  model.give_weights_to(graph);
  start_inference_device(options.device, session);
  if (!session.is_first()) return {};
  const InferenceRank own(std::move(graph), session, {&model.weights()});
  return sample_pictures(options, model, own.rank(), inputs.like);
}

Tree to_tree(const SampleResult& result) {
  const bool is_text = result.output.empty();
  return with_weights(
      result.weights,
      Tree::table({{is_text ? "text" : "output", is_text ? result.text : result.output.string()},
                   {"samples", result.samples},
                   {"seed", result.seed}}));
}

}  // namespace convoy
