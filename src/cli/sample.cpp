#include "convoy/session/sample.h"
#include <unistd.h>
#include <charconv>
#include "commands.h"
#include "convoy/session/session.h"
#include "flags.h"

namespace convoy::cli {
namespace {

std::optional<double> read_number_up_to(const Arguments& arguments, const char* flag, double most) {
  if (!arguments.has(flag)) return std::nullopt;
  const std::string& typed = arguments.text(flag);
  double value = 0;
  const auto [end, error] = std::from_chars(typed.data(), typed.data() + typed.size(), value);
  if (error == std::errc() && *end == '\0' && value >= 0 && value <= most) return value;
  throw InputError("--{} must be a number from 0 to {}, found '{}'", flag, most, typed);
}

/// `shown` bytes of a text are already on the terminal.
std::string format_samples(const SampleResult& result, size_t shown) {
  if (result.output.empty()) return result.text.substr(shown) + '\n';
  return fmt::format("wrote {} to {}{}\n", count_of(result.samples, "sample"), result.output,
                     step_phrase(result.weights));
}

void run_sample(const Arguments& arguments, Session& session) {
  SampleOptions options{.model = read_model_options(arguments, arguments.operand()),
                        .device = read_device_options(arguments),
                        .count = arguments.integer("count", 1, 10'000'000, 0),
                        .seed = static_cast<uint32_t>(arguments.integer("seed", 0, UINT32_MAX, 1)),
                        .output = arguments.text_or("output"),
                        .class_name = arguments.text_or("class"),
                        .prompt = arguments.text_or("prompt"),
                        .temperature = read_number_up_to(arguments, "temperature", 100),
                        .top_k = arguments.integer("top-k", 0, INT32_MAX, 0),
                        .top_p = read_number_up_to(arguments, "top-p", 1),
                        .context = arguments.integer("context", 1, INT32_MAX, 0),
                        .scores = arguments.text_or("scores")};
  size_t shown = 0;
  if (!arguments.has("json") && isatty(STDOUT_FILENO) != 0) {
    options.show_text = [&](const std::string& piece) {
      print_text(piece);
      shown += piece.size();
    };
  }
  const SampleResult result = sample(session, options);
  if (session.is_first()) arguments.print(to_tree(result), format_samples(result, shown));
}

}  // namespace

Command sample_command() {
  return {
      .name = "sample",
      .operand = "RUN",
      .summary = "Draw pictures or text from a trained run",
      .example = "convoy sample runs/dcgan --count 100 -o grid.png",
      .options = device_flags(model_flags(
          {{"output,o", "PATH",
            "a .png for one grid, or a new folder that gets a PNG for each sample"},
           {"count", "N", "how many pictures (default: one grid's worth) or tokens (default: 500)"},
           {"seed", "N", "the random seed (default: 1); 0 repeats the grids in the run's folder"},
           {"class", "NAME", "for a conditional GAN: only this class, by name or number"},
           {"prompt", "TEXT", "for a language model: the text to continue"},
           {"temperature", "T",
            "for a language model: how random the text is (default: 1); 0 takes the likeliest "
            "token"},
           {"top-k", "K", "for a language model: draw only from the K likeliest tokens"},
           {"top-p", "P",
            "for a language model: draw only from the likeliest tokens that together have the "
            "probability P"},
           {"context", "N",
            "for a transformer: the most tokens that it sees (default: as it was trained)"},
           {"scores", "FILE",
            "for a language model: a .npy that gets each drawn token's logits"}})),
      .run_on_ranks = run_sample};
}

}  // namespace convoy::cli
