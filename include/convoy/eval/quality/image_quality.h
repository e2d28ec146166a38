// How close an image is to its reference. docs/job-reference.md has the definitions.
#pragma once

#include <vector>

#include "convoy/base/picture.h"

namespace convoy {

/// What identical images get, in place of infinity.
constexpr double highest_psnr = 100;

struct QualityMeasure {
  const char* name;
  int64_t least_side;  ///< Of its window.
  bool needs_luma;     ///< And so grey or RGB pixels.
  double (*score)(const Picture& reference, const Picture& image);

  bool suits(int64_t height, int64_t width, int64_t channels) const {
    return height >= least_side && width >= least_side &&
           (!needs_luma || channels == 1 || channels == 3);
  }
};

/// psnr, ssim, uiqi and vif. Each takes two pictures of one shape that suits it.
const std::vector<QualityMeasure>& quality_measures();

/// Upper bounds on what all of them take for one value of a picture.
constexpr int64_t quality_bytes_per_value = 128;
constexpr double quality_flops_per_pixel = 1000;

}  // namespace convoy
