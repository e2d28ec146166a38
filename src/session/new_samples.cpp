#include "new_samples.h"

#include <algorithm>
#include <bit>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/base/samples.h"
#include "convoy/data/describe.h"
#include "convoy/data/features.h"
#include "convoy/data/text.h"

namespace convoy {
namespace {

/// Whether what reads as features or as grey images could be signals whose layout is not stated.
bool could_be_signals(const SplitDescription& split, const Tree& preprocessing) {
  constexpr int64_t least_length = 16;
  const Shape& shape = split.shape;
  if (is_features(shape)) {
    const auto is_text = [](const FeatureColumn& column) { return column.categories.has_value(); };
    return shape[0] >= least_length &&
           std::ranges::none_of(feature_columns_in(preprocessing), is_text);
  }
  return shape.size() == 3 && split.dtype != DType::u8 &&
         2 * std::min(shape[0], shape[1]) <= std::max(shape[0], shape[1]);
}

[[noreturn]] void refuse_other_samples(const SplitDescription& split, const Tree& preprocessing) {
  const std::string held = split.tokens ? "text" : describe_samples(split.shape);
  const char* fitting = split.tokens               ? "shakespeare"
                        : is_features(split.shape) ? "table"
                        : is_signal(split.shape)   ? "signal"
                        : split.shape.size() == 3  ? "cifar10"
                                                   : "modelnet10";
  if (split.tokens || !could_be_signals(split, preprocessing)) {
    throw InputError("it holds {}; use the template {}", held, fitting);
  }
  throw InputError("it holds {}; use the template {}, or signal if each row is a signal", held,
                   fitting);
}

/// Each stage halves the length, and the dense layers should get only a few positions.
void fit_signal_depth(int64_t length, Tree& job) {
  constexpr int64_t most_positions = 8;
  std::vector<Tree>& layers = job.find("networks")->find("model")->find("layers")->items();
  const auto is_stage = [](const Tree& layer) { return layer.at("type").text() == "stage"; };
  int64_t stages = std::ranges::count_if(layers, is_stage);
  for (; ceil_div(length, int64_t{1} << stages) > most_positions; ++stages) {
    layers.insert(layers.begin() + stages, Tree(layers[stages - 1]));
  }
}

/// A transformer sees only its window. A longer text can teach it to use a longer one, and a prompt
/// must fit with its response.
void fit_sequence_length(DatasetLocation data, Tree& job) {
  constexpr int64_t least_windows = 16'384;
  constexpr int64_t longest_window = 256;
  constexpr int64_t longest_record = 1024;
  if (data.split.empty()) data.split = splits_of(data).front();
  const TextFacts text = describe_text({data});
  Tree& task = *job.find("task");
  const auto affordable =
      static_cast<int64_t>(std::bit_floor<uint64_t>(text.tokens / least_windows));
  task.set("sequence_length",
           text.records > 0
               ? std::min(round_up(text.longest_record - 1, 8), longest_record)
               : std::clamp(affordable, task.at("sequence_length").integer(), longest_window));
}

/// Of the first split, since all have the same samples.
DatasetDescription describe_first_split(DatasetLocation data) {
  data.split = splits_of(data).front();
  data.content = {.kind = RowContent::Kind::nothing};
  return describe_dataset(data);
}

}  // namespace

DatasetLocation suit_template(const std::string& name, DatasetLocation data, Tree& job) {
  DatasetDescription found = describe_first_split(data);
  if (name == "signal" && data.layout.empty() &&
      could_be_signals(found.splits[0], found.preprocessing)) {
    DatasetLocation first = data;
    first.split = found.splits[0].name;
    data.layout = find_signal_layout(first, false);
    found = describe_first_split(data);
    if (!data.layout.empty()) {
      log_info("reading the rows as {}, with the layout {}",
               describe_samples(found.splits[0].shape), data.layout);
    }
  }
  const SplitDescription& split = found.splits[0];
  if ((name == "table") != is_features(split.shape) ||
      (name == "signal") != is_signal(split.shape)) {
    refuse_other_samples(split, found.preprocessing);
  }
  if (name == "signal") fit_signal_depth(split.shape[0], job);
  if (split.tokens && (name == "gpt" || name == "llama")) fit_sequence_length(data, job);
  return data;
}

}  // namespace convoy
