#include "word_splitter.h"

#include <array>

#include "steps.h"
#include "unicode_versions.h"

namespace convoy::bpe {
namespace {

constexpr const char* gpt2_expression =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// The expressions that Split may have. They mean the same to PCRE2 as to the library's Oniguruma,
/// whose dialect differs, and the breaks below hold for each. Check both before you add one.
constexpr std::array known_expressions{
    gpt2_expression,
    // Llama 3.
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
    // Qwen2.
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
    // Qwen3.5.
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
    R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
    // Mistral's Tekken.
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"};

/// In all of them a run of letters or of numbers ends its word, and so does anything visible before
/// a space. Only a word of white space depends on what follows it.
constexpr const char* breaks_before_spaces = R"(\S(?= ))";
constexpr const char* all_breaks = R"(\S(?= )|\p{L}(?=[\s\p{P}\p{N}])|\p{N}(?=[\s\p{P}\p{L}]))";

Pattern pattern_of_split(const Tree& split) {
  const std::string& behavior = split.at("behavior").text();
  if (behavior != "Isolated") refuse(fmt::format("Split with the behavior {}", behavior));
  if (flag_of(split, "invert")) refuse("Split with invert");
  const std::string expression = split.at("pattern").text_or("Regex", "");
  if (is_among(expression, known_expressions)) return Pattern(expression);
  refuse(fmt::format("Split with the pattern {:.300}", to_json(split.at("pattern"))));
}

}  // namespace

std::vector<WordSplitter::Step> WordSplitter::read_steps(const Tree& pre_tokenizer) {
  std::vector<Step> steps;
  bool has_words = false;
  bool has_bytes = false;
  for (const Tree* step : steps_of(pre_tokenizer, "pretokenizers")) {
    const std::string& type = step->at("type").text();
    if (has_bytes) refuse(fmt::format("the pre-tokenizer {} after ByteLevel", type));
    if (type == "Digits") {
      const char* repeat = flag_of(*step, "individual_digits") ? "" : "+";
      steps.push_back({Pattern(fmt::format("{}{}", digit_class, repeat))});
    } else if (type == "Split") {
      steps.push_back({pattern_of_split(*step)});
      has_words = true;
    } else if (type == "ByteLevel") {
      const bool splits = flag_of(*step, "use_regex", true);
      if (!splits && !has_words) refuse("ByteLevel with neither use_regex nor a Split before it");
      steps.push_back({splits ? std::optional(Pattern(gpt2_expression)) : std::nullopt,
                       flag_of(*step, "add_prefix_space")});
      has_bytes = true;
    } else {
      refuse(fmt::format("the pre-tokenizer {}", type));
    }
  }
  if (!has_bytes) refuse("BPE without the pre-tokenizer ByteLevel");
  return steps;
}

WordSplitter::WordSplitter(const Tree& pre_tokenizer)
    : steps_(read_steps(pre_tokenizer)),
      breaks_(steps_.back().adds_space ? breaks_before_spaces : all_breaks) {}

void WordSplitter::split(std::string_view text, const UseWord& use) const {
  if (!text.empty()) split_from(0, text, with_stand_ins(text), use);
}

void WordSplitter::split_from(size_t step, std::string_view text, std::string_view searched,
                              const UseWord& use) const {
  if (step == steps_.size()) return use(text);
  const auto& [pattern, adds_space] = steps_[step];
  if (adds_space && !text.starts_with(' ')) {
    return split_from(step, fmt::format(" {}", text), fmt::format(" {}", searched), use);
  }
  if (!pattern) return split_from(step + 1, text, searched, use);
  pattern->isolate(searched, [&, next = step + 1](Span piece) {
    split_from(next, piece.of(text), piece.of(searched), use);
  });
}

}  // namespace convoy::bpe
