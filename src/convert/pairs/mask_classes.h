// Finds the classes of a dataset from what all of its masks hold, by the rules in
// docs/format-reference.md.
#pragma once

#include <map>
#include <set>

#include "convoy/convert/convert.h"
#include "dataset_json.h"
#include "mask.h"
#include "mask_style.h"

namespace convoy {

struct MaskClasses {
  std::vector<std::string> names;
  MaskStyle style;
  std::map<MaskLevel, uint16_t> class_of;  ///< A class number, or CaseWriter::no_class.

  /// The class of each pixel. Throws InputError, with only the cause, if the survey saw no such
  /// mask.
  std::vector<uint16_t> of(Mask mask) const;
};

class MaskSurvey {
 public:
  /// Both must outlive it.
  MaskSurvey(const DatasetJson& declared, const LabelRules& rules)
      : declared_(declared), rules_(rules) {}

  /// Throws InputError, with only the cause, for a value that dataset.json does not declare.
  void check(const MaskContent& mask) const;

  void add(const MaskContent& mask, const std::string& name);

  /// Logs what it decides. Throws InputError where the masks are blurred or ambiguous.
  MaskClasses classes() const;

  /// Of one level in all masks.
  struct Use {
    MaskArea area;
    std::string first_file;
  };

 private:
  bool goes_by_number() const;
  bool has_one_palette() const;
  bool is_renamed(int64_t value) const;

  /// What tells a level's class: its number, or else its colour.
  std::map<MaskLevel, int64_t> keys_of_levels(bool& are_colours) const;
  void mark_ignored_value(std::map<int64_t, std::string>& names,
                          const std::map<int64_t, Use>& uses) const;

  const DatasetJson& declared_;
  const LabelRules& rules_;
  std::map<MaskLevel, Use> uses_;
  std::set<MaskLevel> palette_levels_;
  std::set<MaskLevel> plain_levels_;         // those of the files without a palette
  std::set<int64_t> highest_beside_others_;  // the highest number of each mask with two above 0
  std::vector<PackedColour> first_palette_;
  bool do_palettes_differ_ = false;
  bool has_black_on_transparent_ = false;
  std::vector<std::string> thresholded_files_;
};

}  // namespace convoy
