#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace convoy {

/// The most modalities that are looked for in a case whose files are not numbered.
constexpr size_t most_scans_of_a_case = 16;

/// A folder's name or a file's stem, taken apart. "case_01_seg" is a mask of the subject "case 01".
struct MaskName {
  explicit MaskName(std::string_view name);

  bool is_mask = false;
  bool is_evident_mask = false;  ///< By a word that hardly names a class.
  bool is_image = false;
  std::string subject;  ///< The other words, each followed by a blank.
  std::string subject_before_mask;
  std::vector<std::string> numbered_starts;  ///< The starts of `subject` that end in a number.
};

}  // namespace convoy
