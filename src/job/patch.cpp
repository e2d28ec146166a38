// The keys of [data] that say how patches are cut from cases.
#include <algorithm>

#include "convoy/job/tables.h"

namespace convoy {
namespace {

constexpr Bounds any_real{-std::numeric_limits<float>::max(), std::numeric_limits<float>::max()};

/// The value of `key` for each channel, or for all of them. Each lies alone in a table, under that
/// key, so that a Section can read it.
std::vector<Tree> by_channel(const Section& data, const char* key, bool is_for_each) {
  const Tree& value = data.raw(key);
  return transformed(is_for_each ? value.items() : std::vector{value}, [&](const Tree& item) {
    return Tree::table({{key, item}});
  });
}

std::vector<bool> read_z_scores(const Section& data) {
  if (!data.has("z_score")) return {false};
  std::vector<bool> flags;
  for (Tree& table : by_channel(data, "z_score", !data.raw("z_score").items().empty())) {
    flags.push_back(Section(table, "[data]").flag("z_score", false));
  }
  return flags;
}

std::vector<std::optional<IntensityRule::Window>> read_windows(const Section& data) {
  if (!data.has("window")) return {std::nullopt};
  const auto is_list = [](const Tree& item) { return item.is(Tree::Kind::list); };
  std::vector<std::optional<IntensityRule::Window>> windows;
  for (Tree& table :
       by_channel(data, "window", std::ranges::any_of(data.raw("window").items(), is_list))) {
    windows.emplace_back();
    if (is_list(table.at("window")) && table.at("window").items().empty()) continue;
    const std::vector<double> ends = Section(table, "[data]").reals("window", any_real, {});
    if (ends.size() != 2 || ends[0] >= ends[1]) {
      data.fail_at("window",
                   "found the window {}; write [low, high] with the lower value first, or a list "
                   "of those with one for each channel",
                   inline_toml(table.at("window")));
    }
    windows.back() = {ends[0], ends[1]};
  }
  return windows;
}

std::vector<IntensityRule> read_intensities(const Section& data) {
  if (!data.has("z_score") && !data.has("window")) return {};
  const std::vector<bool> z_scores = read_z_scores(data);
  const auto windows = read_windows(data);
  if (z_scores.size() > 1 && windows.size() > 1 && z_scores.size() != windows.size()) {
    data.fail_at("window", "'window' lists {} channels, but 'z_score' lists {}; make them agree",
                 windows.size(), z_scores.size());
  }
  std::vector<IntensityRule> rules(std::max(z_scores.size(), windows.size()));
  for (size_t channel = 0; channel < rules.size(); ++channel) {
    rules[channel] = {z_scores[channel % z_scores.size()], windows[channel % windows.size()]};
    if (!rules[channel].z_score || !rules[channel].window) continue;
    data.fail_at("window",
                 "'window' and 'z_score' both scale channel {}; remove one, or give each a list "
                 "with false or [] for the other's channels",
                 channel);
  }
  return rules;
}

/// `patch = 96` and `patch = [32, 48, 32]` give only the size.
void expand_bare_size(Section& data) {
  if (data.has("patch", Tree::Kind::table)) return;
  Tree table = Tree::table({{"size", data.raw("patch")}});
  table.origin = data.raw("patch").origin;
  data.table().set("patch", std::move(table));
}

}  // namespace

std::optional<PatchSpec> read_patch(Section& data, const TaskSpec& task) {
  if (!data.has("patch")) {
    for (const char* key : {"spacing", "z_score", "window"}) {
      if (!data.has(key)) continue;
      data.fail_at(key,
                   "'{}' applies to the patches of cases; add patch = {{ size = ... }}, or give "
                   "convert --{}",
                   key, replace_all(key, "_", "-"));
    }
    return std::nullopt;
  }
  const bool has_masks = task.content.kind == RowContent::Kind::mask;
  if (!has_masks && task.prediction != PredictionKind::values) {
    data.fail_at("patch",
                 "the task \"{}\" takes no 'patch', which is for masks and for targets at every "
                 "position; for a random part of each image, set augment.crop",
                 task.type);
  }
  PatchSpec spec{.intensities = read_intensities(data)};
  if (data.has("spacing")) spec.spacing = data.reals("spacing", {1e-12, 1e12}, {});
  expand_bare_size(data);
  Section patch = data.section("patch");
  patch.allow({"size", "foreground", "overlap"});
  spec.size = patch.integers("size", {1, 1e6});
  spec.foreground = patch.real("foreground", unit_range, has_masks ? 0.33 : 0);
  if (spec.foreground > 0 && !has_masks) {
    patch.fail_at("foreground", "'foreground' draws patches on the classes of masks; remove it");
  }
  spec.overlap = patch.real("overlap", {0, 0.9}, 0.5);
  return spec;
}

}  // namespace convoy
