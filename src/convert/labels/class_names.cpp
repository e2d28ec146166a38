// Renames the classes that the sources and tables gave, and checks that they are classes.
#include "labelling.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/convert/image_files.h"
#include "convoy/io/text/unicode.h"
#include "file_index.h"
#include "label_text.h"

namespace convoy {
namespace {

/// The first item that has each class or group.
using FirstItems = std::map<int32_t, const Item*>;

FirstItems first_items(const Catalogue& catalogue, int32_t Item::*field) {
  FirstItems firsts;
  for (const Item& item : catalogue.items) {
    if (!item.is_left_out && item.*field != no_name) firsts.emplace(item.*field, &item);
  }
  return firsts;
}

/// "labels.csv:7" where a table has the name, and else an image that has it.
std::string place_of_name(int32_t number, const TablePlaces& places, const FirstItems& firsts) {
  return places.contains(number) ? places.at(number) : firsts.at(number)->name();
}

/// Throws for the first two names that differ only in spelling, unless are_meant() says so of their
/// numbers.
template <class Test>
void require_one_spelling(const Names& names, const TablePlaces& places, const FirstItems& firsts,
                          const char* what, const char* fix, const Test& are_meant) {
  std::map<std::string, int32_t> spellings;
  for (const auto& [number, item] : firsts) {
    const int32_t other = spellings.emplace(plain_spelling(names[number]), number).first->second;
    if (other == number || are_meant(other, number)) continue;
    throw InputError(
        "{}: the {} '{}' and '{}' differ only in letter case, leading zeros or look-alike "
        "characters (see also {}); spell them alike, or {}",
        place_of_name(number, places, firsts), what, names[other], names[number],
        place_of_name(other, places, firsts), fix);
  }
}

/// "hotdog" of "hot_dog", "Hot Dog" and "hot-dogs".
std::string loose_spelling(const std::string& name) {
  std::string loose = plain_spelling(name);
  if (loose.find_first_of("0123456789") != std::string::npos) return loose;  // As in "1-2".
  std::erase_if(loose, [](char each) { return contains(" _-", {&each, 1}); });
  if (loose.size() > 3 && loose.ends_with('s')) loose.pop_back();
  return loose.size() > 2 ? loose : name;  // "A-" is another grade than "A".
}

/// Throws for two names that are nearly alike, unless are_meant() says so of their numbers.
template <class Test>
void require_no_near_names(const Catalogue& catalogue, const FirstItems& firsts,
                           const Test& are_meant) {
  std::map<std::string, int32_t> spellings;
  for (const auto& [number, item] : firsts) {
    const std::string& name = catalogue.classes[number];
    const int32_t other = spellings.emplace(loose_spelling(name), number).first->second;
    if (other == number || are_meant(other, number)) continue;
    throw InputError(
        "the labels '{}' and '{}' look like one class, and no split has both (see {} and {}); "
        "spell them alike, or join them with --relabel OLD=NEW. If they are two classes, give "
        "--as-classes",
        catalogue.classes[other], name, firsts.at(other)->name(), item->name());
  }
}

}  // namespace

bool is_renamed_by(const Renaming& renaming, const std::string& label) {
  const std::string old = normal_form(renaming.old_name);
  return label == old || label == without_zero_fraction(old, false);
}

void warn_of_numbered_measurements(const Catalogue& catalogue) {
  constexpr int64_t fewest_values = 10;
  if (catalogue.class_places.empty() && catalogue.label_arrays.empty()) return;
  std::set<int64_t> numbers;
  for (const auto& [label, item] : first_items(catalogue, &Item::label)) {
    if (!is_digits(catalogue.classes[label])) return;
    numbers.insert(leading_integer(catalogue.classes[label]));
  }
  // Classes are numbered from 0 or 1, with few gaps.
  if (std::ssize(numbers) < fewest_values) return;
  const int64_t lowest = *numbers.begin();
  const int64_t highest = *numbers.rbegin();
  if (lowest <= 1 && highest / 2 < std::ssize(numbers)) return;
  log_warning(
      "the labels are {} whole numbers from {} to {}, and each becomes a class. If they are "
      "measurements, name their column or array with --target-column",
      numbers.size(), lowest, highest);
}

void read_listed_classes(const ConvertOptions& options, Catalogue& catalogue) {
  if (options.classes.empty()) return;
  catalogue.listed_classes = read_class_names(options.classes, options.encoding);
  if (catalogue.listed_classes.empty()) throw InputError("{} lists no classes", options.classes);
  Names distinct;
  for (const std::string& name : catalogue.listed_classes) {
    const int32_t line = distinct.size();
    if (!name.empty() && distinct.add(name) == line) continue;
    throw InputError("{}:{}: the name '{}' is empty or repeated; give each class its own",
                     options.classes, line + 1, name);
  }
  catalogue.output_names = catalogue.listed_classes;
}

void require_listed_classes(const ConvertOptions& options, const Catalogue& catalogue) {
  if (options.classes.empty()) return;
  if (catalogue.kinds != std::set<std::string>{"NumPy arrays"} || options.each_file == "class") {
    throw InputError(
        "--classes is for NumPy arrays of labels, masks or targets; rename other classes with "
        "--relabel OLD=NEW");
  }
  const int64_t names = std::ssize(catalogue.listed_classes);
  if (const int64_t width = catalogue.targets.width; width > 0 && width != names) {
    throw InputError("{} has {}, but a row has {}; give a name for each", options.classes,
                     count_of(names, "name"), count_of(width, "target"));
  }
  for (const auto& [label, item] : first_items(catalogue, &Item::label)) {
    if (catalogue.declared_classes.contains(label)) continue;
    throw InputError("{} has the label '{}', which {} does not list; {}", item->name(),
                     catalogue.classes[label], options.classes,
                     suggest(catalogue.classes[label], catalogue.listed_classes));
  }
}

void rename_classes(const std::vector<Renaming>& renamings, Catalogue& catalogue) {
  if (renamings.empty() || catalogue.targets.kind) return;  // A table has applied them.
  Names& classes = catalogue.classes;
  std::vector<std::string> known;
  for (const auto& [number, item] : first_items(catalogue, &Item::label))
    known.push_back(classes[number]);
  std::map<int32_t, int32_t> new_numbers;
  for (const Renaming& renaming : renamings) {
    std::string old = normal_form(renaming.old_name);
    if (!is_among(old, known)) old = without_zero_fraction(old, false);
    if (!is_among(old, known)) {
      throw InputError("--relabel names the label '{}', which no image has; {}", renaming.old_name,
                       suggest(old, known));
    }
    const int32_t number = classes.add(old);
    if (new_numbers.emplace(number, classes.add(renaming.new_name)).second) continue;
    throw InputError("--relabel names the label '{}' twice; keep one", old);
  }
  const auto renamed = [&](int32_t number) {
    return new_numbers.contains(number) ? new_numbers.at(number) : number;
  };
  for (Item& item : catalogue.items) item.label = renamed(item.label);
  std::set<int32_t> declared;
  for (const int32_t number : catalogue.declared_classes) declared.insert(renamed(number));
  catalogue.declared_classes = declared;
}

void require_plain_classes(const Catalogue& catalogue) {
  const FirstItems firsts = first_items(catalogue, &Item::label);
  std::vector<std::set<int32_t>> labels_by_split(catalogue.splits.size());
  for (const Item& item : catalogue.items) labels_by_split[item.split].insert(item.label);
  const auto share_a_split = [&](int32_t first, int32_t second) {
    return std::ranges::any_of(labels_by_split, [&](const std::set<int32_t>& labels) {
      return labels.contains(first) && labels.contains(second);
    });
  };
  const auto are_declared = [&](int32_t first, int32_t second) {
    return catalogue.declared_classes.contains(first) &&
           catalogue.declared_classes.contains(second);
  };
  // A file's own list of classes is deliberate, and so are the folders `a` and `A` side by side.
  const auto are_meant = [&](int32_t first, int32_t second) {
    const std::string& name = catalogue.classes[first];
    const bool are_letters = character_length(name) == name.size() &&
                             !catalogue.class_places.contains(second) &&
                             share_a_split(first, second);
    return are_letters || are_declared(first, second);
  };
  require_one_spelling(
      catalogue.classes, catalogue.class_places, firsts, "labels",
      "join them with --relabel OLD=NEW. If they are two classes, give --as-classes", are_meant);
  require_no_near_names(catalogue, firsts, [&](int32_t first, int32_t second) {
    return share_a_split(first, second) || are_declared(first, second);
  });
}

void require_plain_groups(const Catalogue& catalogue) {
  // An array's groups cannot be misspelt by hand, nor easily be changed.
  const auto are_meant = [&](int32_t /*first*/, int32_t second) {
    return !catalogue.group_places.contains(second);
  };
  require_one_spelling(catalogue.groups, catalogue.group_places,
                       first_items(catalogue, &Item::group), "groups",
                       "rename one if they are two groups", are_meant);
}

}  // namespace convoy
