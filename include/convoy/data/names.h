// What people's names for folders, files and arrays say about their content.
#pragma once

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

/// "y_train", "Labels" and "/test/targets" speak of labels.
bool is_label_name(std::string_view name);

}  // namespace convoy
