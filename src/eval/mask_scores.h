// Scoring a segmentation, over all positions and for each case.
#pragma once

#include "scorers.h"
#include "window_pass.h"

namespace convoy {

/// All of it comes from counts of positions, which are exact in any order.
class MaskScores {
 public:
  /// `cases` and `confusion`, which gets the counts too, must outlive it.
  MaskScores(int64_t classes, const Cases& cases, Confusion& confusion);

  /// Takes in some positions of the present case. `mask` is as field::mask has it.
  void add(std::span<const uint16_t> mask, std::span<const uint16_t> predicted);
  /// Says which case the positions since the last call belong to.
  void end_case(int64_t index);

  /// All ranks call this together. The first may then call the functions below.
  void collect(Communicator& ranks, const CaseOwners& owners);

  static std::vector<std::string> metric_names();
  /// One for each name. A metric is NaN where it is undefined.
  std::vector<double> metrics() const;

  /// Adds each class's own metrics to its table.
  void describe_classes(std::vector<Tree>& classes) const;

  /// A table for each case in order, with its `name`, its mean `dice`, and in `classes` the Dice of
  /// each foreground class. Of more cases than anyone would read, it has the worst.
  Tree describe_cases() const;

  static int64_t host_bytes(int64_t classes, int64_t cases, int ranks);

 private:
  struct Counts {
    int64_t labels = 0;
    int64_t predictions = 0;
    int64_t hits = 0;

    void add(const Counts& more);
    double dice() const;
    double iou() const;
  };

  int64_t foreground_classes() const { return std::ssize(totals_) - 1; }
  std::span<const double> dice_in(int64_t index) const;

  const Cases& cases_;
  Confusion& confusion_;
  std::vector<Counts> present_;  // These two have one for each class.
  std::vector<Counts> totals_;
  std::vector<double> dice_;  // [case, foreground class]; NaN for a class that is in neither mask
};

}  // namespace convoy
