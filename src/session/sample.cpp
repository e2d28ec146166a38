#include "convoy/session/sample.h"

#include <algorithm>

#include "convoy/base/error_context.h"
#include "convoy/data/fingerprint.h"
#include "convoy/data/text.h"
#include "convoy/eval/sampler.h"
#include "convoy/io/image/pictures.h"
#include "convoy/io/output_names.h"
#include "convoy/session/sources.h"
#include "convoy/session/trained.h"
#include "inference_rank.h"

namespace convoy {
namespace {

constexpr int64_t most_grid_pixels = 100'000'000;
constexpr int64_t usual_token_count = 500;

/// Another text's vocabulary would turn the tokens into nonsense.
std::unique_ptr<Dataset> open_own_text(TrainedModel& model) {
  std::unique_ptr<Dataset> text = open_training_data(model.job());
  const std::string& trained_on = model.weights().header().data;
  if (trained_on.empty() || is_same_data(trained_on, fingerprint(*text))) return text;
  throw InputError(
      "{} is not the text that the run trained on, or is cut into sequences differently; give that "
      "text with --set data.train=FILE, and change no other key",
      text->info().name);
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
  if (!options.prompt.empty() || options.temperature) {
    throw InputError("{} is for language models; drop it",
                     options.prompt.empty() ? "--temperature" : "--prompt");
  }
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

SampleResult sample_text(const SampleOptions& options, const TrainedModel& model, const Rank& rank,
                         const DatasetInfo& train) {
  if (!options.output.empty() || !options.class_name.empty()) {
    throw InputError("{} is for pictures, and text goes to standard output; drop it",
                     options.output.empty() ? "--class" : "--output");
  }
  if (train.files.empty())
    throw InputError("the run trained on synthetic tokens, which cannot be turned into text");
  const std::unique_ptr<Tokenizer> tokenizer = read_tokenizer(train.files[0]);
  const TextRequest request{
      .prompt = with_context("--prompt", [&] { return tokenizer->encode_prompt(options.prompt); }),
      .count = options.count > 0 ? options.count : usual_token_count,
      .seed = options.seed,
      .temperature = options.temperature.value_or(1),
      .vocabulary = tokenizer->size()};
  SampleResult result{model.used_weights(), request.count, options.seed, {}, options.prompt};
  tokenizer->decode(draw_text(rank, request), result.text);
  return result;
}

}  // namespace

SampleResult sample(Session& session, const SampleOptions& options) {
  TrainedModel model(options.model);
  JobSpec& job = model.job();
  const bool is_text = job.task.reads_text();
  const ModelInputs inputs =
      model.inputs() && !is_text
          ? model.inputs().value()
          : inputs_of(job.data.train, *(is_text ? open_own_text(model) : open_training_data(job)));
  if (is_text) job.train.batch = job.train.micro_batch = 1;
  Graph graph = build_sampler(job, inputs.shape(job));
  model.give_weights_to(graph);
  start_inference_device(options.device, session);
  if (!session.is_first()) return {};
  const InferenceRank own(std::move(graph), session, {&model.weights()});
  return is_text ? sample_text(options, model, own.rank(), inputs.like)
                 : sample_pictures(options, model, own.rank(), inputs.like);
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
