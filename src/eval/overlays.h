// A picture of how a segmentation did on a few cases.
#pragma once

#include "convoy/base/picture.h"
#include "window_pass.h"

namespace convoy {

/// It has a line for each of a few cases, which are the same at every evaluation: the image, the
/// image with its true mask, and the image with the prediction. A volume shows the slice in which
/// the most positions have a class above 0.
class Overlays {
 public:
  explicit Overlays(Cases& cases);

  /// Takes in the true `mask` of a case's slices from `first_slice` on, as field::mask has it.
  void consider(const StitchedCase& answer, int64_t first_slice, std::span<const uint16_t> mask);
  /// Draws the case, if it is one of those that are shown.
  void end_case(const StitchedCase& answer);

  /// All ranks call this together. The first then has the whole picture.
  void collect(Communicator& ranks, const CaseOwners& owners);
  Picture picture() const;
  /// Those of the cases, from the top.
  std::vector<std::string> names() const;

  /// The size of the picture.
  static ImageFormat format_for(const Cases& cases);
  static int64_t host_bytes(const Cases& cases);

 private:
  Picture grey_or_colour_slice(int64_t index, std::span<const int64_t> pixels) const;

  Cases& cases_;
  std::vector<int64_t> shown_;  // the cases' indices, in rising order
  std::vector<uint8_t> tiles_;  // [shown case, column, pixel of a tile, colour]

  // These tell of the present case's most labelled slice so far.
  int64_t slice_ = 0;
  int64_t labelled_ = -1;
  std::vector<uint16_t> mask_;
};

}  // namespace convoy
