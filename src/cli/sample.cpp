#include <algorithm>
#include <charconv>

#include "commands.h"
#include "convoy/base/error_context.h"
#include "convoy/data/fingerprint.h"
#include "convoy/data/text.h"
#include "convoy/eval/sampler.h"
#include "convoy/io/image/pictures.h"
#include "convoy/session/inference_rank.h"
#include "convoy/session/output_names.h"
#include "convoy/session/sources.h"
#include "convoy/session/trained.h"

namespace convoy::cli {
namespace {

constexpr int64_t most_grid_pixels = 100'000'000;

void refuse_options(const Arguments& arguments, const std::vector<std::string>& names,
                    const std::string& reason) {
  for (const std::string& name : names) {
    if (arguments.has(name)) throw InputError("--{} {}; drop it", name, reason);
  }
}

/// Another text's vocabulary would turn the tokens into nonsense.
std::unique_ptr<Dataset> open_own_text(TrainedModel& model) {
  std::unique_ptr<Dataset> text = open_training_data(model.job());
  const std::string& trained_on = model.weights().header().data;
  if (trained_on.empty() || is_same_data(trained_on, fingerprint(*text))) return text;
  throw InputError(
      "{} is not the text that the run trained on, or is cut differently; give that text with "
      "--set data.train=FILE, and no other key",
      text->info().name);
}

/// Null for a program that draws from noise alone.
std::unique_ptr<Dataset> open_rows_to_show(const JobSpec& job, const Graph& graph,
                                           const DatasetInfo& train) {
  if (!graph.sample.reads(Feed::images)) return nullptr;
  return open_held_out(job, job.data.eval.value_or(job.data.train), train);
}

int32_t read_class(const Arguments& arguments, const Graph& graph, const DatasetInfo& data) {
  if (!arguments.has("class")) return -1;
  const int64_t classes = graph.scoring.conditions;
  if (classes == 0) throw InputError("--class needs a GAN with conditional = true; drop it");
  const std::string& typed = arguments.text("class");
  const auto named = std::ranges::find(data.classes, typed);
  if (named != data.classes.end()) return static_cast<int32_t>(named - data.classes.begin());
  if (!data.classes.empty() && typed != fmt::to_string(leading_integer(typed))) {
    throw InputError("no class is named '{}'; {}", typed, suggest(typed, data.classes));
  }
  return static_cast<int32_t>(arguments.integer("class", 0, classes - 1, 0));
}

int64_t write_each(Sampler& sampler, const SampleRequest& request, Dataset* inputs,
                   const Path& folder) {
  require_empty_folder(folder, ".png");
  const size_t digits = fmt::to_string(request.count - 1).size();
  int64_t written = 0;
  sampler.draw(request, inputs, [&](int64_t index, const std::vector<Picture>& panels) {
    const std::string number = fmt::to_string(index);
    // Among several panels, the second is the network's.
    write_png(folder / fmt::format("{}{}.png", std::string(digits - number.size(), '0'), number),
              panels[std::min<size_t>(panels.size() - 1, 1)]);
    ++written;
  });
  return written;
}

void sample_pictures(const Arguments& arguments, TrainedModel& model, const Rank& rank,
                     const DatasetInfo& train) {
  const JobSpec& job = model.job();
  refuse_options(arguments, {"prompt", "temperature"}, "is for language models");
  const SampleRequest request{
      .count = arguments.integer("count", 1, 10'000'000, usual_grid(rank.graph).count),
      .seed = static_cast<uint32_t>(arguments.integer("seed", 0, UINT32_MAX, 1)),
      .label = read_class(arguments, rank.graph, train)};
  const std::unique_ptr<Dataset> rows = open_rows_to_show(job, rank.graph, train);
  Dataset* inputs = rows.get();

  Sampler sampler(rank, train.row_bytes());
  const Path output = arguments.text_or("output", job.name + "-samples.png");
  int64_t count = sampler.count_for(request, inputs);
  if (lowercase(output.extension().string()) == ".png") {
    if (const Picture shape = grid_shape(rank.graph, count);
        shape.height * shape.width > most_grid_pixels) {
      throw InputError(
          "so many samples are too large for one grid; lower --count, or give -o a folder");
    }
    write_png(output, sampler.grid(request, inputs));
  } else {
    count = write_each(sampler, request, inputs, output);
  }
  Tree result = model.describe();
  result.merge(
      Tree::table({{"output", output.string()}, {"samples", count}, {"seed", request.seed}}));
  arguments.print(result, fmt::format("wrote {} to {}{}\n", count_of(count, "sample"), output,
                                      model.step_phrase()));
}

double read_temperature(const Arguments& arguments) {
  const std::string typed = arguments.text_or("temperature", "1");
  double value = 0;
  const auto [end, error] = std::from_chars(typed.data(), typed.data() + typed.size(), value);
  if (error == std::errc() && *end == '\0' && value >= 0 && value <= 100) return value;
  throw InputError("--temperature must be a number from 0 to 100, found '{}'", typed);
}

void sample_text(const Arguments& arguments, const TrainedModel& model, const Rank& rank,
                 const DatasetInfo& train) {
  refuse_options(arguments, {"output", "class"},
                 "is for pictures, and text goes to standard output");
  if (train.files.empty())
    throw InputError("the run trained on synthetic tokens, which stand for no text");
  const std::unique_ptr<Tokenizer> tokenizer = read_tokenizer(train.files[0]);
  std::string text = arguments.text_or("prompt", "");
  const TextRequest request{
      .prompt = with_context("--prompt", [&] { return tokenizer->encode_prompt(text); }),
      .count = arguments.integer("count", 1, 10'000'000, 500),
      .seed = static_cast<uint64_t>(arguments.integer("seed", 0, UINT32_MAX, 1)),
      .temperature = read_temperature(arguments),
      .vocabulary = tokenizer->size()};
  tokenizer->decode(draw_text(rank, request), text);
  Tree result = model.describe();
  result.merge(Tree::table({{"text", text}, {"samples", request.count}, {"seed", request.seed}}));
  arguments.print(result, text + '\n');
}

void run_sample(const Arguments& arguments, Session& session) {
  TrainedModel model(arguments.operand(), arguments);
  JobSpec& job = model.job();
  const bool is_text = job.task.type == "language_model";
  const ModelInputs inputs =
      model.inputs() && !is_text
          ? model.inputs().value()
          : inputs_of(job.data.train, *(is_text ? open_own_text(model) : open_training_data(job)));
  if (is_text) job.train.batch = job.train.micro_batch = 1;
  Graph graph = build_sampler(job, inputs.shape(job));
  model.give_weights_to(graph);
  start_inference_device(arguments, session);
  if (session.ranks->rank() != 0) return;
  const InferenceRank own(std::move(graph), session, {&model.weights()});
  if (is_text) return sample_text(arguments, model, own.rank(), inputs.like);
  sample_pictures(arguments, model, own.rank(), inputs.like);
}

}  // namespace

Command sample_command() {
  return {.name = "sample",
          .operand = "RUN",
          .summary = "Draw pictures or text from a trained run",
          .example = "convoy sample runs/dcgan --count 100 -o grid.png",
          .options = with_device_options(model_options(
              {{"output,o", "PATH", "a .png for a grid, or a new folder for a file each"},
               {"count", "N", "pictures (default: as the run's grids) or tokens (default: 500)"},
               {"seed", "N", "which ones (default: 1); 0 gives those of the run's grids"},
               {"class", "NAME", "for a conditional GAN: only this class, by name or number"},
               {"prompt", "TEXT", "for a language model: the text to continue"},
               {"temperature", "T",
                "for a language model (default: 1); 0 takes the likeliest token"}})),
          .run_on_ranks = run_sample};
}

}  // namespace convoy::cli
