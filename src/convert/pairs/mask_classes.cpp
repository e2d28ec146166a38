#include "mask_classes.h"

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/data/case_writer.h"

namespace convoy {
namespace {

/// By number, or by colour.
using MaskUses = std::map<int64_t, MaskSurvey::Use>;
using MaskNames = std::map<int64_t, std::string>;
/// For each key that was merged away, the one into which it went.
using MaskMerges = std::map<int64_t, int64_t>;

constexpr PackedColour packed_white = 0xffffff;

bool is_grey_colour(int64_t colour) {
  return colour == (colour & UINT8_MAX) * 0x010101;
}

/// Whether `count` values up to `highest` look like the numbers of classes, rather than like shades
/// that were spread out to be seen.
bool are_class_numbers(int64_t count, int64_t highest) {
  constexpr int64_t darkest_visible = 32;
  return highest < std::max(darkest_visible, 2 * count);
}

/// Whether the masks are areas of 0 and 255, with other shades only along their edges. One or two
/// shades may be thin classes, unless they are nearly white.
bool are_blurred_black_and_white(const MaskUses& uses) {
  constexpr size_t least_shades = 3;
  constexpr int64_t margin = 32;
  if (uses.size() < 3 || uses.begin()->first != 0 || uses.rbegin()->first != UINT8_MAX)
    return false;
  const int64_t lightest = std::next(uses.rbegin())->first;
  if (lightest < (uses.size() < 2 + least_shades ? UINT8_MAX - margin : 128)) return false;
  MaskArea ends;
  MaskArea shades;
  for (const auto& [value, use] : uses) {
    (value == 0 || value == UINT8_MAX ? ends : shades).add(use.area);
    if (value >= margin && value <= UINT8_MAX - margin && !use.area.is_thin()) return false;
  }
  return 2 * ends.inner_pixels > ends.pixels && shades.is_thin();
}

/// Blending leaves many values that fill no area. Thin classes, such as landmarks, are few, or are
/// numbered one after the other.
void refuse_blended(const MaskUses& uses, bool are_colours) {
  constexpr int64_t few = 4;
  constexpr int64_t many = 32;
  int64_t thin = 0;
  MaskArea solid_area;
  MaskArea thin_area;
  std::string example;
  for (const auto& [key, use] : uses) {
    (use.area.is_thin() ? thin_area : solid_area).add(use.area);
    if (use.area.is_thin() && thin++ == 0) example = use.first_file;
  }
  const int64_t solid = std::ssize(uses) - thin;
  const int64_t highest = uses.rbegin()->first;
  const bool is_spread = are_colours || !are_class_numbers(std::ssize(uses), highest);
  const bool lies_between =
      is_spread && solid >= 2 && thin >= few && solid_area.pixels > thin_area.pixels;
  const bool is_picture = thin >= many && (is_spread || highest <= UINT8_MAX);
  if (thin <= solid || !(lies_between || is_picture)) return;
  throw InputError(
      "the masks hold {} different {}, and {} of them fill no area, as in {}. They seem to be "
      "blurred by compression or resizing, or to be no masks; save them as PNG, and resize them "
      "only "
      "by nearest neighbour. If each really is a class, give --as-classes",
      uses.size(), are_colours ? "colours" : "values", thin, example);
}

MaskMerges apply_renamings(const std::vector<Renaming>& renamings, bool are_colours,
                           MaskNames& names) {
  MaskMerges merges;
  const MaskNames old_names = names;
  for (const Renaming& renaming : renamings) {
    const auto key_named = [&](const std::string& name) {
      return std::ranges::find_if(old_names, [&](const auto& entry) {
        return entry.second == name || (are_colours ? colour_name(entry.first) == lowercase(name)
                                                    : fmt::to_string(entry.first) == name);
      });
    };
    const auto renamed = key_named(renaming.old_name);
    if (renamed == old_names.end()) {
      throw InputError(
          "--relabel names '{}', but the masks hold only {}", renaming.old_name,
          join_first(transformed(old_names, [](auto& entry) { return entry.second; })));
    }
    // A class that is merged into another takes that one's final name.
    const auto target = key_named(renaming.new_name);
    const auto later = std::ranges::find_if(renamings, [&](const Renaming& other) {
      return target != old_names.end() && key_named(other.old_name) == target &&
             key_named(other.new_name) == old_names.end();
    });
    names[renamed->first] = later != renamings.end()    ? later->new_name
                            : target != old_names.end() ? target->second
                                                        : renaming.new_name;
    if (target != old_names.end()) merges[renamed->first] = target->first;
  }
  return merges;
}

/// The background comes first. Among colours that is transparent, black or white, in this order.
std::vector<int64_t> keys_in_order(const MaskNames& names, bool are_colours) {
  std::vector<int64_t> keys = keys_of(names);
  if (!are_colours) return keys;
  for (const int64_t background : {packed_white, PackedColour{0}, transparent_colour}) {
    const auto found = std::ranges::find(keys, background);
    if (found != keys.end()) std::rotate(keys.begin(), found, found + 1);
  }
  return keys;
}

/// Scores and patches take the first class for the background. Where 0 or black is ignored, no
/// other class may slip into that place, unless it is named so. This returns the key and the name
/// of the class that holds the place then, and which may be empty.
std::optional<std::pair<int64_t, std::string>> stand_in_background(const MaskNames& names) {
  if (!names.contains(0) || names.at(0) != ignored_class) return std::nullopt;
  if (names.contains(transparent_colour) && names.at(transparent_colour) != ignored_class) {
    return std::nullopt;  // It comes before black.
  }
  for (const auto& [key, name] : names) {
    if (lowercase(name) == "background") return {{key, name}};
  }
  return {{0, "background"}};
}

/// Fills in the names and the style, and returns the class of each key. Keys of one name are one
/// class. It is shown by the first of them, or by the key into which that one was merged.
std::map<int64_t, uint16_t> number_mask_classes(const MaskNames& names, const MaskMerges& merges,
                                                bool are_colours, MaskClasses& classes) {
  std::map<std::string, uint16_t> numbers{{ignored_class, CaseWriter::no_class}};
  const auto number_of = [&](int64_t key, const std::string& name) {
    const auto [entry, is_new] = numbers.emplace(name, classes.names.size());
    if (!is_new) return entry->second;
    if (merges.contains(key)) key = merges.at(key);
    if (key < 0) throw InputError("a class cannot have the value {}; merge it into another", key);
    classes.names.push_back(name);
    if (are_colours) classes.style.colours.push_back(static_cast<PackedColour>(key));
    if (!are_colours) classes.style.values.push_back(key);
    return entry->second;
  };
  if (std::ranges::all_of(names, [](const auto& entry) { return entry.second == ignored_class; })) {
    throw InputError("all values in the masks are ignored ones");
  }
  if (const auto background = stand_in_background(names)) {
    number_of(background->first, background->second);
  }
  std::map<int64_t, uint16_t> class_of_key;
  for (const int64_t key : keys_in_order(names, are_colours)) {
    class_of_key[key] = number_of(key, names.at(key));
  }
  return class_of_key;
}

void report_classes(const MaskNames& names, bool are_colours, const MaskClasses& classes) {
  std::vector<std::string> kept;
  std::vector<std::string> ignored;
  for (const int64_t key : keys_in_order(names, are_colours)) {
    const std::string text = are_colours ? colour_name(key) : fmt::to_string(key);
    const std::string& name = names.at(key);
    if (name == ignored_class) {
      ignored.push_back(text);
    } else {
      kept.push_back(name == text ? text : fmt::format("{} ({})", text, name));
    }
  }
  log_info("the classes in the masks are {}", join_first(kept, ", ", 12));
  if (!ignored.empty()) {
    log_info("where a mask holds {}, it has no class, so nothing is trained or scored there",
             join_first(ignored, " or "));
  }
  if (std::ranges::none_of(names,
                           [&](const auto& entry) { return entry.second == classes.names[0]; })) {
    log_info(
        "an empty class stands for the background, so all others count as foreground. If one of "
        "them is the background, say so with --relabel VALUE=background");
  }
  if (classes.names.size() == 1) log_warning("all masks hold only {}", classes.names[0]);
}

}  // namespace

std::vector<uint16_t> MaskClasses::of(Mask mask) const {
  const auto numbers = transformed(mask.content.levels, [&](const MaskLevel& level) {
    if (!class_of.contains(level)) throw InputError("has changed since it was first read");
    return class_of.at(level);
  });
  for (uint16_t& pixel : mask.pixels) pixel = numbers[pixel];
  return std::move(mask.pixels);
}

bool MaskSurvey::is_renamed(int64_t value) const {
  return std::ranges::count(rules_.renamings, fmt::to_string(value), &Renaming::old_name) > 0;
}

void MaskSurvey::check(const MaskContent& mask) const {
  if (declared_.labels.empty()) return;
  for (const auto& [number, colour] : mask.levels) {
    if (number && (*number < 0 || declared_.labels.contains(*number) || is_renamed(*number)))
      continue;
    throw InputError("holds {}, which is not among the labels in {}",
                     number ? fmt::to_string(*number) : colour_name(colour.value()),
                     declared_.file);
  }
}

void MaskSurvey::add(const MaskContent& mask, const std::string& name) {
  std::set<int64_t> numbers;
  std::set<PackedColour> colours;
  for (size_t i = 0; i < mask.levels.size(); ++i) {
    const MaskLevel& level = mask.levels[i];
    uses_.try_emplace(level, Use{.first_file = name}).first->second.area.add(mask.areas[i]);
    (mask.palette.empty() ? plain_levels_ : palette_levels_).insert(level);
    if (level.number > 0) numbers.insert(level.number.value_or(0));
    if (level.colour) colours.insert(*level.colour);
  }
  if (std::ssize(uses_) > most_mask_classes) {
    throw InputError(
        "the masks up to {} hold over {} different values, so they seem to be pictures; name the "
        "masks' folder with --masks",
        name, most_mask_classes);
  }
  if (numbers.size() > 1) highest_beside_others_.insert(*numbers.rbegin());
  if (colours.contains(0) && colours.contains(transparent_colour)) has_black_on_transparent_ = true;
  if (first_palette_.empty()) first_palette_ = mask.palette;
  if (!mask.palette.empty() && mask.palette != first_palette_) do_palettes_differ_ = true;
  if (mask.was_thresholded) thresholded_files_.push_back(name);
}

/// Programs that shrink files give each a palette of its own, so that only the colours mean
/// anything.
bool MaskSurvey::has_one_palette() const {
  std::set<std::optional<int64_t>> indices;
  std::set<std::optional<PackedColour>> colours;
  for (const MaskLevel& level : palette_levels_) {
    indices.insert(level.number);
    colours.insert(level.colour);
  }
  return !do_palettes_differ_ ||
         (indices.size() == palette_levels_.size() && colours.size() == palette_levels_.size());
}

bool MaskSurvey::goes_by_number() const {
  if (!declared_.labels.empty()) return true;
  const auto has_number = [](const MaskLevel& level) { return level.number.has_value(); };
  if (!std::ranges::all_of(plain_levels_, has_number) || !has_one_palette()) return false;
  if (plain_levels_.empty() || palette_levels_.empty()) return true;
  // Grey files beside those with a palette hold either its indices, or the greys that it shows.
  const auto is_shown_grey = [&](const MaskLevel& level) {
    return std::ranges::any_of(palette_levels_, [&](const MaskLevel& entry) {
      return entry.colour == level.colour && entry.number != level.number;
    });
  };
  return std::ranges::none_of(plain_levels_, is_shown_grey);
}

std::map<MaskLevel, int64_t> MaskSurvey::keys_of_levels(bool& are_colours) const {
  std::map<MaskLevel, int64_t> keys;
  const bool by_number = goes_by_number();
  are_colours = false;
  for (const auto& [level, use] : uses_) {
    if (!by_number && !level.colour) {
      throw InputError("{} holds numbers, but other masks hold colours; save them all in one way",
                       use.first_file);
    }
    int64_t& key = keys[level] = by_number ? level.number.value() : level.colour.value();
    if (by_number) continue;
    if (key == transparent_colour && !has_black_on_transparent_) key = 0;
    are_colours = are_colours || !is_grey_colour(key);
  }
  if (by_number || are_colours) return keys;
  for (auto& [level, key] : keys) key &= UINT8_MAX;
  return keys;
}

/// The highest value of a type stands for no class where the others are class numbers.
void MaskSurvey::mark_ignored_value(MaskNames& names, const MaskUses& uses) const {
  const auto count = std::ranges::count_if(uses, [](const auto& use) { return use.first >= 0; });
  const auto& [marker, use] = *uses.rbegin();
  if (count < 3 || !is_among(marker, {UINT8_MAX, UINT16_MAX}) || is_renamed(marker)) return;
  const auto& [highest, highest_use] = *std::next(uses.rbegin());
  if (!are_class_numbers(count - 1, highest) || highest + 1 == marker) return;
  if (!highest_beside_others_.contains(marker)) {
    throw InputError(
        "{0} marks its objects with {1}, but {2} with {3}, and no mask has {1} beside another "
        "class. If they mean the same, give --relabel {1}={3}; if {1} marks what is not labelled, "
        "--relabel {1}=ignore; and if it is a class of its own, --as-classes",
        use.first_file, marker, highest_use.first_file, highest);
  }
  names[marker] = ignored_class;
}

MaskClasses MaskSurvey::classes() const {
  bool are_colours = false;
  std::map<MaskLevel, int64_t> keys = keys_of_levels(are_colours);
  const auto uses_by_key = [&] {
    MaskUses uses;
    for (const auto& [level, use] : uses_)
      uses.try_emplace(keys.at(level), Use{{}, use.first_file}).first->second.area.add(use.area);
    return uses;
  };
  const bool guesses = declared_.labels.empty() && !rules_.as_classes;
  if (!thresholded_files_.empty()) {
    log_warning("made the masks that are JPEG files black and white again, at 128 ({}): {}",
                thresholded_files_.size(), join_first(thresholded_files_));
  }
  if (guesses && !are_colours && are_blurred_black_and_white(uses_by_key())) {
    log_warning(
        "the masks are black and white with blurred edges, so values below 128 become 0, and the "
        "others 255. If each of the {} shades is a class, give --as-classes",
        uses_by_key().size());
    for (auto& [level, key] : keys) key = key < 128 ? 0 : UINT8_MAX;
  }
  const MaskUses uses = uses_by_key();
  const bool has_palette = !palette_levels_.empty() && goes_by_number();
  if (guesses) refuse_blended(uses, are_colours || has_palette);

  MaskNames names = declared_.labels;
  for (const auto& [key, use] : uses) {
    names.emplace(key, key < 0       ? ignored_class
                       : are_colours ? colour_name(key)
                                     : fmt::to_string(key));
  }
  // Masks that are filled by one object still imply a background.
  if (names.size() == 1) names.emplace(0, are_colours ? colour_name(0) : "0");
  if (guesses && !are_colours) mark_ignored_value(names, uses);
  const MaskMerges merges = apply_renamings(rules_.renamings, are_colours, names);

  MaskClasses classes;
  const std::map<int64_t, uint16_t> class_of_key =
      number_mask_classes(names, merges, are_colours, classes);
  for (const auto& [level, key] : keys) classes.class_of[level] = class_of_key.at(key);
  if (has_palette && std::ranges::max(classes.style.values) <= UINT8_MAX) {
    std::vector<PackedColour> palette = first_palette_;
    palette.resize(UINT8_MAX + 1);
    for (const MaskLevel& level : palette_levels_)
      palette[level.number.value()] = level.colour.value();
    for (const int64_t index : classes.style.values)
      classes.style.colours.push_back(palette[index]);
  }
  report_classes(names, are_colours, classes);
  return classes;
}

}  // namespace convoy
