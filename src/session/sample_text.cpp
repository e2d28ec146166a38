#include "sample_text.h"

#include "convoy/base/error_context.h"
#include "convoy/base/log.h"
#include "convoy/eval/text_sampler.h"
#include "convoy/io/image/npy_writer.h"
#include "convoy/io/output_names.h"
#include "convoy/io/text/prompt.h"
#include "convoy/model/text_sampler.h"
#include "inference_rank.h"
#include "text_model.h"

namespace convoy {
namespace {

constexpr int64_t usual_token_count = 500;

/// Shows a text as it grows, in whole characters.
class TextStream {
 public:
  TextStream(const Tokenizer& tokenizer, std::string prompt, const SampleOptions& options)
      : tokenizer_(tokenizer), text_(std::move(prompt)), show_(options.show_text) {
    if (show_) show_(text_);
  }

  void add(int32_t token) {
    if (!show_) return;
    const size_t shown = text_.size();
    waiting_.push_back(token);
    tokenizer_.decode(waiting_, text_);
    if (text_.ends_with("\xEF\xBF\xBD")) return text_.resize(shown);  // It may be half a character.
    show_(text_.substr(shown));
    waiting_.clear();
  }

 private:
  const Tokenizer& tokenizer_;
  std::string text_;
  std::function<void(const std::string&)> show_;
  std::vector<int32_t> waiting_;
};

void check_text_options(const SampleOptions& options) {
  if (!options.output.empty() || !options.class_name.empty()) {
    throw InputError("{} is for pictures, and text goes to standard output; drop it",
                     options.output.empty() ? "--class" : "--output");
  }
  if (!options.scores.empty() && lowercase(options.scores.extension().string()) != ".npy") {
    throw InputError("--scores writes a NumPy array, but got {}; end it in .npy", options.scores);
  }
}

int64_t choose_context(const SampleOptions& options, const JobSpec& job, const TextModel& text) {
  if (options.context == 0) return text.context;
  if (!has_window(job)) {
    throw InputError(
        "--context is for attention, and a recurrent model sees all the text; drop it");
  }
  const int64_t most = learned_positions(job).value_or(INT64_MAX);
  if (options.context <= most) return options.context;
  throw InputError("--context {} is more than the model's {} positions; lower it", options.context,
                   most);
}

TextRequest text_request_for(const SampleOptions& options, const JobSpec& job,
                             const TextModel& text, const std::string& prompt) {
  const Tokenizer& tokenizer = *text.tokenizer;
  return {.prompt = with_context("--prompt", [&] { return tokenizer.encode_prompt(prompt); }),
          .count = options.count > 0 ? options.count : usual_token_count,
          .seed = options.seed,
          .choice = {options.temperature.value_or(1), options.top_k, options.top_p.value_or(1)},
          .vocabulary = tokenizer.size(),
          .end_tokens = text.end_tokens,
          .context = choose_context(options, job, text),
          .kept_tokens = std::ssize(tokenizer.first_tokens())};
}

Graph text_graph_for(TrainedModel& model, const TextRequest& request) {
  JobSpec& job = model.job();
  const WeightFile& weights = model.weights();
  job.train.batch = job.train.micro_batch = 1;
  DataShape data = model.inputs() ? model.inputs()->shape(job) : DataShape{.pixels = DType::i32};
  data.classes = std::max({data.classes, job.data.train.classes, request.vocabulary});
  const auto stored_type = [&](const std::string& name) {
    const auto tensor = weights.shapes().contains(name) ? weights.map(name) : std::nullopt;
    return tensor ? tensor->type : DType::f32;
  };
  Graph graph = build_text_sampler(
      job, data, {request.cached_tokens(), request.prefilled_tokens(), stored_type});
  model.give_weights_to(graph);
  return graph;
}

}  // namespace

SampleResult sample_text(Session& session, const SampleOptions& options, TrainedModel& model) {
  check_text_options(options);
  const TextModel text = open_text_model(model);
  const std::string prompt = lay_out_prompt(text.prompt_template, options.prompt);
  const TextRequest request = text_request_for(options, model.job(), text, prompt);
  Graph graph = text_graph_for(model, request);
  start_inference_device(options.device, session);
  if (!session.is_first()) return {};
  if (std::ssize(request.prompt) > request.context) {
    log_warning("the prompt has {} tokens, and the model sees only the last {}",
                request.prompt.size(), request.context);
  }
  std::optional<NpyWriter> scores;
  if (!options.scores.empty()) scores.emplace(options.scores);
  const InferenceRank own(
      std::move(graph), session,
      {.weights = &model.weights(),
       .advice = "lower --count or --context, or sample from an export in 16 bits"});

  const auto is_end = [&](int32_t token) { return is_among(token, request.end_tokens); };
  TextStream stream(*text.tokenizer, prompt, options);
  std::vector<int32_t> tokens =
      draw_text(own.rank(), request, [&](int32_t token, std::span<const float> row) {
        if (scores) scores->add_row(row);
        if (!is_end(token)) stream.add(token);
      });
  if (scores) scores->publish();
  SampleResult result{model.used_weights(), std::ssize(tokens), options.seed, {}, prompt};
  std::erase_if(tokens, is_end);
  text.tokenizer->decode(tokens, result.text);
  return result;
}

}  // namespace convoy
