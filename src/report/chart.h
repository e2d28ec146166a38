// Line charts over the steps, as SVG.
#pragma once

#include "curve.h"
#include "html.h"

namespace convoy::report {

struct Series {
  std::string name;
  std::string classes;  ///< In style.css, which gives each its colour and dashes.
  const Curve* curve;
};

struct Chart {
  std::string title;
  std::vector<Series> series;
  int64_t last_step = 1;
  std::vector<int64_t> resumes;  ///< Steps to mark.
  bool may_be_logarithmic = false;
};

/// Empty if no series has a finite value.
Html draw(const Chart& chart);

}  // namespace convoy::report
