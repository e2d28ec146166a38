// Bringing an input to the scale of the training data, without cutting any of it off.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/data/windows.h"

namespace convoy {

struct ScaledCase {
  Image image;
  CaseOrigin origin;
};

/// Applies the `size` and `spacing` of the training data's record to what read_case() gives. Where
/// `convert` would have cropped the image, it stays larger than that size. Throws InputError with
/// only the cause.
ScaledCase scale_case(Image image, const Tree& preprocessing);

}  // namespace convoy
