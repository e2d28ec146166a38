// What people's names for folders, files and arrays say about their content.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace convoy {

/// The words and numbers in a name, in lower case: "xTrain_2" is "x", "train", "2".
std::vector<std::string> words_in(std::string_view name);

/// "train", "val2014", "seg_test", "TrainData" and "/valid/data" speak of a split.
bool is_split_name(std::string_view name);

/// The split that a name speaks of, in lower case, or else "train".
std::string split_named_in(std::string_view name);

enum class SplitRole { unknown, training, validation, test };

/// What the split that a name speaks of is for: "dev" and "val2017" are for validation.
SplitRole role_of_split(std::string_view name);

/// "groups_train", "test/groups" and "ValGroups" are "groups" or "Groups". Any other name stays.
std::string without_split_word(const std::string& name);

/// "Patient ID", "subjects" and "participant_id" speak of the person that a row is from.
bool is_person_name(const std::string& name);

/// What an array's name says of the groups that must stay on one side of a split.
enum class GroupHint {
  none,
  doubtful,  ///< "group" may also hold "control" and "treated".
  people,    ///< These are the labels only where nothing else could be, as with faces.
  groups     ///< convoy's own name for them.
};

GroupHint group_hint_in(const std::string& name);

/// Whether it is a name such as "masks", "mask" or "Masks_train".
bool is_mask_name(const std::string& name);

/// Whether it is a name such as "signals" or "train_spectra".
bool is_signals_name(const std::string& name);

/// Whether it is such a name, or one like "X_train" or "features".
bool is_inputs_name(const std::string& name);

/// Whether it is a name such as "targets" or "train_targets".
bool is_targets_name(const std::string& name);

/// Whether an array with values at the images' positions holds their targets, going by its name:
/// `targets`, `target` or `y`.
bool is_field_name(const std::string& name);

/// Whether a flag or a key that says `asked` means the array at `path`. One name stands for the
/// arrays of all splits, as `u` and `/train/u` do for `/val/u`, and `u` does for `u_test.npy`.
bool is_array_named(const std::string& path, const std::string& asked);

/// The place of the single 1 among `count` values that are otherwise 0. It is NaN for any other
/// row.
double hot_position(const double* values, int64_t count, int64_t stride);

/// Whether each row of `width` values is a whole number, or one-hot. Other tools call such labels
/// `targets` too, so only the values tell them from a regression's.
bool could_be_classes(const std::vector<double>& values, int64_t width);

/// "y_train", "Labels" and "/test/targets" speak of labels.
bool is_label_name(std::string_view name);

/// Takes from the `candidates` for labels an array named `targets` whose values are no classes.
/// Beside such an array, another is the labels only if its `name` says so. read_rows() gives some
/// rows of an array, and sets their width; it gives none where it cannot.
template <class Candidate, class ReadRows>
void leave_out_task_targets(std::vector<Candidate>& candidates, std::string Candidate::*name,
                            const ReadRows& read_rows) {
  const auto holds_task_targets = [&](const Candidate& array) {
    if (!is_targets_name((array.*name).substr((array.*name).rfind('/') + 1))) return false;
    int64_t width = 1;
    const std::vector<double> values = read_rows(array, width);
    return !could_be_classes(values, width);
  };
  if (std::erase_if(candidates, holds_task_targets) == 0) return;
  std::erase_if(candidates, [&](const Candidate& array) { return !is_label_name(array.*name); });
}

/// Keeps the `candidates` that suit, unless none does.
template <class Candidate, class Suits>
void narrow_down(std::vector<Candidate>& candidates, const Suits& suits) {
  if (std::ranges::any_of(candidates, suits)) std::erase_if(candidates, std::not_fn(suits));
}

}  // namespace convoy
