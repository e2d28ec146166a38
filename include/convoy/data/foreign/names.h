// What people's names for folders, files and arrays say about their content.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace convoy {

/// Its words and numbers, in lower case: "xTrain_2" is "x", "train", "2".
std::vector<std::string> words_in(std::string_view name);

/// "train", "val2014", "seg_test", "TrainData" and "/valid/data" speak of a split.
bool is_split_name(std::string_view name);

/// That split, in lower case; else "train".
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

/// "masks", "mask" and "Masks_train".
bool is_mask_name(const std::string& name);

/// "targets" or "train_targets".
bool is_targets_name(const std::string& name);

/// Whether each row of `width` values is a whole number, or one-hot. Other tools call such labels
/// `targets` too, so only the values tell them from a regression's.
bool could_be_classes(const std::vector<double>& values, int64_t width);

/// "y_train", "Labels" and "/test/targets" speak of labels.
bool is_label_name(std::string_view name);

/// Keeps the `candidates` that suit, unless none does.
template <class Candidate, class Suits>
void narrow_down(std::vector<Candidate>& candidates, const Suits& suits) {
  if (std::ranges::any_of(candidates, suits)) std::erase_if(candidates, std::not_fn(suits));
}

}  // namespace convoy
