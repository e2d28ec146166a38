// What is wrong with a conversion's options, as far as that shows before it starts.
#include <algorithm>
#include <cmath>

#include "arrangement.h"
#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/io/image/alpha.h"
#include "convoy/io/text/prompt.h"
#include "convoy/io/text/unicode.h"
#include "convoy/io/text/utf8.h"
#include "labels/labelling.h"
#include "sources/source.h"

namespace convoy {
namespace {

constexpr int64_t max_size = 10'000;
static_assert(max_size * max_size <= input_limit::image_pixels);
constexpr int64_t max_threads = 1024;
constexpr int64_t max_folds = 1000;

template <class... Values>
void require(bool holds, fmt::format_string<const Values&...> message, const Values&... values) {
  if (!holds) throw InputError(fmt::format(message, values...));
}

void check_preprocessing(const Preprocessing& steps) {
  const auto is_extent = [](int64_t extent) { return extent >= 1 && extent <= max_size; };
  require(steps.size.size() <= 3 && std::ranges::all_of(steps.size, is_extent),
          "--size must be N, HxW or DxHxW, each from 1 to {}, but is {}", max_size,
          format_shape(steps.size));
  const std::vector<std::string> fits{"crop", "pad", "stretch"};
  require(steps.fit.empty() || is_among(steps.fit, fits), "unknown --fit '{}'; {}", steps.fit,
          suggest(steps.fit, fits));
  require(is_among(steps.alpha, alpha_rules), "unknown --alpha '{}'; {}", steps.alpha,
          suggest(steps.alpha, alpha_rules));
  require(steps.fit.empty() || !steps.size.empty(), "--fit needs --size");
  require(steps.fit != "stretch" || steps.spacing.empty(),
          "--fit stretch would undo --spacing; leave out one of them");
  require(steps.channels == 0 || steps.channels == 1 || steps.channels == 3,
          "--channels must be 1 (grey) or 3 (colour), but is {}", steps.channels);
  const auto is_length = [](double length) { return length > 0 && std::isfinite(length); };
  require(steps.spacing.size() != 2 && steps.spacing.size() <= 3 &&
              std::ranges::all_of(steps.spacing, is_length),
          "--spacing must be a length in mm above 0, or three as DxHxW, such as 2x0.8x0.8");
  require(steps.window.empty() ||
              (steps.window.size() == 2 && is_length(steps.window[1] - steps.window[0])),
          "--window must be LOW:HIGH with LOW below HIGH, such as -1000:400");
}

void check_partition(const Partition& partition) {
  require(partition.val_fraction >= 0 && partition.test_fraction >= 0 &&
              partition.val_fraction + partition.test_fraction < 1,
          "--val-fraction and --test-fraction must be from 0 to 1, such as 0.1, and leave some rows"
          " to train on");
  require(partition.folds == 0 || (partition.folds >= 2 && partition.folds <= max_folds),
          "--folds must be from 2 to {}, but is {}", max_folds, partition.folds);
  require(partition.folds == 0 || partition.val_fraction == 0,
          "with --folds, each fold is the validation split in turn; leave out --val-fraction or "
          "--folds");
}

void check_label_options(const ConvertOptions& options) {
  const LabelRules& rules = options.label_rules;
  const std::initializer_list<std::pair<const char*, bool>> for_labels{
      {"--label-column", !options.columns.label.empty()},
      {"--multi-label", rules.multi_label},
      {"--as-classes", rules.as_classes}};
  for (const auto& [flag, is_given] : for_labels) {
    require(!is_given || options.columns.targets.empty(),
            "--target-column is for numbers to predict, and {} for labels; leave out one of them",
            flag);
  }
  require(!rules.multi_label || !rules.as_classes,
          "--multi-label and --as-classes contradict each other; leave out one of them");
  check_label_pattern(rules.pattern);
}

/// Flags, each with whether it is given.
using GivenFlags = std::vector<std::pair<const char*, bool>>;

/// Those that neither text nor named arrays take.
GivenFlags image_flags(const ConvertOptions& options) {
  const Preprocessing& steps = options.preprocessing;
  return {{"--size", !steps.size.empty()},
          {"--channels", steps.channels > 0},
          {"--alpha", steps.alpha != Preprocessing().alpha},
          {"--spacing", !steps.spacing.empty()},
          {"--window", !steps.window.empty()},
          {"--z-score", steps.z_score},
          {"--labels", !options.labels.empty()},
          {"--drop-column", !options.columns.dropped.empty()},
          {"--multi-label", options.label_rules.multi_label},
          {"--label-from-name", options.label_rules.from_name},
          {"--label-pattern", !options.label_rules.pattern.empty()},
          {"--relabel", !options.label_rules.renamings.empty()},
          {"--classes", !options.classes.empty()},
          {"--masks", !options.masks.empty()},
          {"--captions", !options.captions.empty()},
          {"--inputs", !options.inputs.empty()},
          {"--layout", !options.layout.empty()},
          {"--each-file", !options.each_file.empty()}};
}

void check_array_options(const ConvertOptions& options) {
  const TableColumns& columns = options.columns;
  GivenFlags refused = image_flags(options);
  append(refused, GivenFlags{{"--target-column", !columns.targets.empty()},
                             {"--label-column", !columns.label.empty()},
                             {"--feature-columns", !columns.features.empty()},
                             {"--skip-bad", options.skip_bad}});
  for (const auto& [flag, is_given] : refused) {
    require(!is_given, "--arrays keeps every array as it is, and takes no {}; leave one out", flag);
  }
}

void check_text_options(const ConvertOptions& options) {
  GivenFlags for_images = image_flags(options);
  append(for_images, GivenFlags{{"--drop-array", !options.dropped_arrays.empty()},
                                {"--folds", options.partition.folds > 0},
                                {"--compress", options.compress},
                                {"--max-shard-size", options.max_shard_bytes > 0}});
  for (const auto& [flag, is_given] : for_images) {
    require(!is_given, "{} is for images, but {} is text; leave it out, or give the images' folder",
            flag, sources_of(options).front().source);
  }
  require(is_among(options.tokens, {"", "char", "word"}),
          "--tokens must be char or word, but is '{}'", options.tokens);
  require(options.tokenizer.empty() || (options.tokens.empty() && options.max_vocabulary == 0),
          "--tokenizer decides the tokens; leave out --tokens and --max-vocabulary");
}

void check_record_options(const RecordFields& fields, const Path& source) {
  require(is_json_name(source) || (fields.text.empty() && !fields.asks_for_prompts()),
          "the flags for fields and prompts are for a .json or .jsonl file, which {} is not",
          source);
  require(fields.text.empty() || !fields.asks_for_prompts(),
          "--text-field is for records without prompts; leave it out, or the flags for prompts");
  const std::string& layout = fields.prompt_template;
  require(layout.empty() || (contains(layout, prompt_placeholder) && is_utf8(layout)),
          "--prompt-template must be UTF-8 text with {0} in it, as in 'Q: {0}\\nA:'",
          prompt_placeholder);
}

void check_sources(const ConvertOptions& options) {
  const std::vector<NamedSplit> sources = sources_of(options);
  require(!sources.empty(), "there is nothing to convert; give a SOURCE, or --split NAME=PATH");
  for (const NamedSplit& split : options.splits) check_split_name(split.name);
  const bool is_text = !options.keeps_arrays && is_text_source(sources.front().source, options);
  for (const NamedSplit& each : sources) {
    if (options.keeps_arrays) break;
    require(is_text_source(each.source, options) == is_text,
            "of {} and {}, only one is text; convert it on its own", sources.front().source,
            each.source);
    require(is_json_name(each.source) == is_json_name(sources.front().source),
            "of {} and {}, only one is JSON; convert it on its own", sources.front().source,
            each.source);
  }
  check_record_options(options.records, sources.front().source);
  std::vector<Path> inputs = transformed(sources, &NamedSplit::source);
  append(inputs, options.masks);
  for (const Path& input : inputs) {
    std::error_code absent;
    require(!std::filesystem::equivalent(input, options.output, absent),
            "the output would replace its source, {}; name another file", input);
  }
  if (options.keeps_arrays) check_array_options(options);
  if (is_text) return check_text_options(options);
  require(options.tokenizer.empty(), "--tokenizer is for a file of text or JSON, which {} is not",
          sources.front().source);
  require(options.tokens.empty() && options.max_vocabulary == 0,
          "--tokens and --max-vocabulary are for a file of text, which {} is not",
          sources.front().source);
}

}  // namespace

void check_output(const ConvertOptions& options) {
  std::error_code unreachable;
  const auto status = std::filesystem::status(options.output, unreachable);
  const bool exists = std::filesystem::exists(status);
  require(options.output.has_filename() && (!exists || std::filesystem::is_regular_file(status)),
          "the output '{}' is not a file; name one, as in data.h5", options.output);
  require(!exists || options.force, "{} already exists; give --force to replace it",
          options.output);
}

void check_conversion(const ConvertOptions& options) {
  check_preprocessing(options.preprocessing);
  check_partition(options.partition);
  require(options.threads >= 1 && options.threads <= max_threads,
          "--threads must be from 1 to {}, but is {}", max_threads, options.threads);
  check_encoding(options.encoding);
  check_label_options(options);
  require(!options.skip_masks || !options.keep_masks,
          "--skip-masks and --keep-masks contradict each other; leave out one of them");
  require(options.masks.empty() || !options.skip_masks,
          "--masks and --skip-masks contradict each other; leave out one of them");
  require(
      options.masks.empty() || (options.captions.empty() && options.columns.targets.empty()),
      "a dataset with masks holds no captions or targets; leave out --masks, or the other flag");
  require(is_among(options.each_file, {"", "sample", "class"}),
          "--each-file must be sample or class, but is '{}'", options.each_file);
  check_output(options);
  check_sources(options);
}

}  // namespace convoy
